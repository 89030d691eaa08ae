"""The program that runs a back end. The C++ library carries this folder as text.

It may run in an environment without culpa, so it needs only NumPy and its framework, and imports
nothing from outside this folder.
"""
