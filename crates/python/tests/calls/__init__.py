"""A good call of every public entry point. Each subject's module lists its own as `CALLS`."""

import inspect
from dataclasses import dataclass, replace

from matplotlib import pyplot


def closed(figure):
    """The number of a figure's panels, once pyplot has let go of it."""
    pyplot.close(figure)
    return len(figure.axes)


@dataclass(frozen=True)
class Step:
    function: object  # a callable, or the name of a method of the previous step's result
    args: tuple
    kwargs: dict


class Call:
    """`function(*args, **kwargs)`, not yet made. An argument may be a `Call`, or a list of them.

    `Call(Model, size).then("fit", x).then("predict", x)` chains methods. `then` also takes a
    function, whose first argument is the result so far. Whatever the last step returns must be
    finite, so `.then(lambda result: result.values)` leaves out a field that need not be.
    """

    def __init__(self, function, /, *args, **kwargs):
        self.steps = (Step(function, args, kwargs),)

    def then(self, function, /, *args, **kwargs):
        longer = Call(function)
        longer.steps = (*self.steps, replace(longer.steps[0], args=args, kwargs=kwargs))
        return longer

    def __repr__(self):
        names = (getattr(step.function, "__name__", step.function) for step in self.steps)
        return ".".join(map(str, names))

    def run(self, alter=lambda place, value: value, called=lambda function: None, place=""):
        """Makes the call, with every argument and every default passed through `alter`."""

        def made(value, where):
            if isinstance(value, Call):
                value = value.run(alter, called, f"{where}:")
            elif isinstance(value, list) and any(isinstance(item, Call) for item in value):
                value = [made(item, f"{where}[{i}]") for i, item in enumerate(value)]
            return alter(where, value)

        result = None
        for index, step in enumerate(self.steps):
            function, args = step.function, step.args
            if isinstance(function, str):
                function = getattr(result, function)
            elif index > 0:
                args = (result, *args)
            called(function)
            bound = inspect.signature(function).bind(*args, **step.kwargs)
            bound.apply_defaults()
            for name in list(bound.arguments)[len(args) - len(step.args) :]:
                bound.arguments[name] = made(bound.arguments[name], f"{place}{index}.{name}")
            result = function(*bound.args, **bound.kwargs)
        return result
