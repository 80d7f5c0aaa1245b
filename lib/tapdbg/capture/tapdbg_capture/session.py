"""Between a recorder and the rest: where steps end, which of them are kept, and when the script is stopped.

A recorder is a module with a function `install(session)`, which the runner calls once the script has imported the
framework (see `RECORDERS` in runner.py). From then on it reports to `session.trace` and `session.names`.

- **Steps** are found from the events. A round is some backward passes and the updates after them; a step is the rounds
  until the first comes again. Report optimizers to `expect` as they are made, so that a step waits for all of them.
  A recorder that knows better, as in Keras's `fit`, calls `begin_step` and `end_step` around each.
- **Epochs** follow a variable called `epoch` in the user's frames, or else `session.epoch`.
- **State** is copied by the trace, while `trace.keeping`, when a step first reads it. A recorder takes no snapshots.
- **Skipping.** While `session.skipping`, operations may go unreported. Events must still be reported, but may be
  empty: `trace.backward(any value, [])`, and an `optimize` with no gradients; or only `begin_step` and `end_step`.
- **`--until nonfinite`.** If `session.request.until_nonfinite`, check each loss, gradient and new weight, and call
  `nonfinite` before the step ends.
- **Stopping.** When the capture is complete the session writes it, checks it, and ends the process, from inside
  `trace.backward` or `end_step`. No exception passes through the script, so none of its handlers saves anything.
- **Another kind of capture**, such as `fit` on arrays, writes into `request.folder` and calls `leave`.
"""

# The interface, whose code follows:
#   session.request: Request(script, folder, tapdbg, steps: (first, last) | None, until_nonfinite)
#   session.trace: Trace (set trace.to_array if np.asarray will not do); session.names: VariableNames
#   session.epoch: object; session.skipping: bool; session.before_writing: list of callables (settle names, unhook)
#   session.expect(optimizer), begin_step(), end_step(), nonfinite(), note(text), half_precision(dtype name)
#   session.leave(status=0), session.fail(message)
