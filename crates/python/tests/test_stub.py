"""`_native.pyi`, against which mypy checks the package, describes the module that was built."""

import ast
import inspect
from pathlib import Path

import pytest

import covalue as cv
from covalue import _native

STUB = ast.parse(Path(cv.__file__).with_name("_native.pyi").read_text("utf-8"))


def members(scope):
    """The statements of a module or a class, by the name that each defines."""
    named = {node.name: node for node in scope.body if hasattr(node, "name")}
    return named | {node.target.id: node for node in scope.body if isinstance(node, ast.AnnAssign)}


def pairs(scope=STUB, built=_native, path="_native"):
    """Each statement of the stub that stands for something, with that thing and its scope."""
    yield pytest.param(scope, built, None, id=path)
    for name, node in members(scope).items():
        if isinstance(node, ast.ClassDef) and hasattr(built, name):
            yield from pairs(node, getattr(built, name), f"{path}.{name}")
        elif hasattr(built, name):
            thing = built if name == "__init__" else getattr(built, name)
            yield pytest.param(node, thing, scope, id=f"{path}.{name}")


def those(*kinds):
    chosen = [pair for pair in pairs() if isinstance(pair.values[0], kinds)]
    return pytest.mark.parametrize(("node", "built", "scope"), chosen)


@those(ast.Module, ast.ClassDef)
def test_the_stub_has_the_same_names(node, built, scope):
    # Only a `TypedDict` has bases.
    stated = {name for name, each in members(node).items() if not getattr(each, "bases", None)}
    assert {name for name in stated ^ set(vars(built)) if not name.startswith("_")} == set()
    assert ("__init__" in stated) == ("__new__" in vars(built))


@those(ast.FunctionDef)
def test_a_function_has_the_stated_parameters(node, built, scope):
    stated = [argument.arg for argument in node.args.args]
    found = inspect.signature(built).parameters
    if node.args.vararg:
        assert "args" in found  # Python names the parameters of every native `__call__`.
    else:
        assert stated[node.name == "__init__" :] == list(found)


@those(ast.AnnAssign)
def test_an_attribute_has_the_stated_kind(node, built, scope):
    if isinstance(built, dict):
        keys = members(members(scope)[node.annotation.id])
        assert set(keys) == set(built)
    else:
        assert inspect.isgetsetdescriptor(built) or type(built).__name__ == node.annotation.id
