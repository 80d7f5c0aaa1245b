"""Runs a training script, notes what its steps compute, and writes them as a config.

    script -> recorder -> trace -> session -> steps -> program -> writer -> self-check

A recorder (one for each framework, and the only code that imports one) reports what runs to the `trace`, as
expressions. The `session` cuts the trace into `steps` for the `keeper`. A `program` is what the kept steps have in
common, with what differs between them. The `writer` folds that into statements, and `self_check` runs them.
"""
