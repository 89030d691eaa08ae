"""One file per back end. A reproducer is that file, the neighbours it imports, and a short runner.

So names in a file must not clash with those of its neighbours. It defines `Backend`, a dataclass
whose fields are its options, all strings, with these methods:

- `describe()` gives its `version`, and optionally the `precision` that it computes in, the
  `recipe` by which a user sets these options, and `fallback_options`: other options that may avoid a bug.
- `compile(path, inputs, outputs)` gives a function from a list of arrays to a list of arrays.
  A result that is no array, such as a sequence, is None. `inputs` maps each name to None, or to an
  example if `describe()` says `wants_examples`.
- `passes(path, inputs)`, if it has the option `disable`, gives the names which that option takes.

For lockstep to keep its builds on disk, a PyTorch back end also has these:

- `translate(jobs)` gives one binary for a list of modules with their examples, and for each a JSON
  value. It is given one job at a time, unless `describe()` says `batches`.
- `open_binary(path)` loads it from a file that ends in `suffix`,
  and `restore(opened, entry)` gives a job's callable from that.

A list in an attribute `notes` is passed on to the user. A tool's death by a signal is raised as
`ChildProcessError`. A static method `warm_up()` is called once, before any fork.
"""
