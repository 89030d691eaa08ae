"""The hooks, which hand each call of a running program to the recorder in C++."""
