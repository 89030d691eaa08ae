"""The parts of `culpa.tvm.Instrument`, the hook on the calls of a Relax VM."""
