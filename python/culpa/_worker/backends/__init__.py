"""One file per back end. Each stands alone, since a reproducer is that file and a short runner.

A file defines a dataclass `Backend`, whose fields are its options, all strings, with these methods:

- `describe()` gives its `version`, and optionally the `precision` that it computes in, the
  `recipe` by which a user sets these options, and `retreats`: other options that may avoid a bug.
- `compile(path, inputs, outputs)` gives a function from a list of arrays to a list of arrays.
  A result that is no array, such as a sequence, is None.
- `passes(path)`, if it has the option `disable`, gives the names which that option takes.

A list in an attribute `notes` is passed on to the user. A tool's death by a signal is raised as
`ChildProcessError`.
"""
