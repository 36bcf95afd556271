"""Pickled optimizers from 0.1.0 and 0.1.1 name this class. `Optimizer` reads their state out."""


class Pack:
    pass
