"""Takes notes, and knows where each belongs: in the trace, in a graph that is being traced, or nowhere."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tensorflow as tf

from ..places import Place
from ..session import Session
from ..trace import Trace
from ..values import Owner, Tensor
from .frames import Frames, GraphVariables
from .player import Player
from .registry import Registry


class Note(NamedTuple):
    """To play it is to call `play(player, *groups)`. All its tensors are in `groups`, so that they can be exchanged."""

    play: Callable[..., None]
    groups: Sequence[Sequence[Tensor]]
    place: Place | None
    owner: Owner | None
    tapes: frozenset[object]


@dataclass
class Scope:
    """Eager code, or the body of a `tf.function` while it is traced."""

    graph: Any = None
    muted: int = 0
    owners: list[Owner] = field(default_factory=list)  # The layers that are being called.
    tapes: frozenset[object] = frozenset()  # Those that are recording.
    notes: list[Note] = field(default_factory=list)  # Of a graph.
    variables: GraphVariables = field(default_factory=GraphVariables)
    obstacle: str = ""  # Why the graph cannot be followed.


class Recorder:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.registry = Registry()
        self.frames = Frames()
        self.player = Player(session.trace, self.registry, session)
        self.scope = Scope()
        self.model_called_at: Place | None = None  # The latest call of a layer that is part of no other.
        self.built_in = True  # Whether known layers become layer statements.
        self.fitting = False
        self.fit_place: Place | None = None
        self.made_at: dict[Owner, Place | None] = {}
        self._thread = threading.get_ident()

    @property
    def active(self) -> bool:
        """Graphs other than the scope's, such as those of `tf.data`, are not followed."""
        if self.scope.muted or threading.get_ident() != self._thread:
            return False
        if tf.executing_eagerly():
            return self.scope.graph is None
        return tf.compat.v1.get_default_graph() is self.scope.graph

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        scope, change = self.scope, threading.get_ident() == self._thread
        scope.muted += change
        try:
            yield
        finally:
            scope.muted -= change

    @contextlib.contextmanager
    def entering(self, scope: Scope) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope
        try:
            yield scope
        finally:
            self.scope = outer

    @contextlib.contextmanager
    def tracing(self, trace: Trace, built_in: bool = True) -> Iterator[Player]:
        """Follows eager code into a trace of its own, in which draws are tapdbg's."""
        outer = self.player, self.built_in
        self.player, self.built_in = Player(trace, self.registry), built_in
        try:
            with self.entering(Scope()):
                yield self.player
                with self.muted():
                    self.player.names.collect()
        finally:
            self.player, self.built_in = outer

    def note(self, play: Callable[..., None], *groups: Sequence[Tensor]) -> None:
        frames, place = self.frames.running()
        if self.scope.graph is None:
            self.player.names.visit(frames)
        else:
            self.scope.variables.visit(frames)
        if place == self.fit_place and self.scope.owners:  # The line that made the layer says more.
            place = self.made_at[self.scope.owners[-1]] or place
        self.take([Note(play, groups, place, None, frozenset())])

    def take(self, notes: Sequence[Note]) -> None:
        """Notes from a function also belong to the layer and the tapes around its call."""
        scope = self.scope
        owner = scope.owners[-1] if scope.owners else None
        if scope.graph is not None:
            scope.notes += [x._replace(owner=x.owner or owner, tapes=x.tapes | scope.tapes) for x in notes]
            return
        with self.muted():
            for note in notes:
                self.player.at(note.place, note.owner or owner, note.tapes | scope.tapes)
                note.play(self.player, *note.groups)

    def hook(self, holder: Any, name: str, always: bool = False) -> Callable[[Callable[..., Any]], None]:
        """Replaces a function. The replacement gets the original first. As a rule it runs only while `active`."""
        original = getattr(holder, name)

        def install(replacement: Callable[..., Any]) -> None:
            @functools.wraps(original)
            def hooked(*arguments: Any, **options: Any) -> Any:
                if always or self.active:
                    return replacement(original, *arguments, **options)
                return original(*arguments, **options)

            setattr(holder, name, unconverted(hooked))

        return install

    def mute(self, holder: Any, name: str) -> None:
        """Leaves out all that a function does."""

        @self.hook(holder, name)
        def call(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
            with self.muted():
                return original(*arguments, **options)


def unconverted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has AutoGraph call a function as it is."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function
