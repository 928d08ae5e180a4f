"""Every public name has its source, and a docstring with arguments, result and a true example."""

import doctest
import functools
import importlib
import inspect
import pkgutil

import numpy as np
import pytest

import fusedloss as fl
from optional import skip_if_missing

MODULES = ["fusedloss"] + [
    f"fusedloss.{found.name}" for found in pkgutil.iter_modules(fl.__path__) if found.name[0] != "_"
]
# Another library calls these, and users don't.
HOOKS = {"extra_repr", "get_xgb_params"}


@pytest.fixture(params=MODULES)
def public(request):
    """A module's classes, functions, methods and properties, by name."""
    with skip_if_missing():
        module = importlib.import_module(request.param)
    found = {}
    for name in module.__all__:
        exported = getattr(module, name)
        if not inspect.ismodule(exported):
            found[name] = exported
        if inspect.isclass(exported):
            found |= members(exported)
    return found


def members(kind):
    return {
        f"{base.__name__}.{name}": getattr(base, name)
        for base in kind.__mro__
        if is_ours(base)
        for name in vars(base)
        if (name[0] != "_" or name == "__call__") and name not in HOOKS
        if callable(function := getter(getattr(base, name)) or getattr(base, name))
        if is_ours(function)  # scikit-learn adds methods to an estimator's class.
    }


def is_ours(thing):
    return thing.__module__.startswith("fusedloss")


def getter(member):
    if isinstance(member, functools.cached_property):
        return member.func
    return member.fget if isinstance(member, property) else None


def lacks(member):
    text = member.__doc__ or ""
    if getter(member):
        return [] if text else ["a docstring"]
    wanted = {"an example": "Examples:" in text and ">>> " in text}
    signature = inspect.signature(member)
    # "Attributes" is for a class that the library makes. Shared arguments are referred to.
    if signature.parameters.keys() - {"self"}:
        wanted["its arguments"] = any(s in text for s in ("Args:", "Attributes:", "arguments"))
    if not inspect.isclass(member) and signature.return_annotation is not None:
        wanted["its result"] = "Returns:" in text
    return [part for part, present in wanted.items() if not present]


def test_source_can_be_shown(public):
    for name, member in public.items():
        keyword = "class" if inspect.isclass(member) else "def"
        source = inspect.getsource(getter(member) or member)
        assert f"{keyword} {name.rpartition('.')[2]}" in source


def test_docstrings_are_whole(public):
    assert {name: lacks(member) for name, member in public.items() if lacks(member)} == {}


def test_examples_run(public, tmp_path, monkeypatch, set_threads):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    skipped = None
    for name, member in public.items():
        try:
            with skip_if_missing():
                run(name, member.__doc__ or "")
        except pytest.skip.Exception as skip:  # The module's other examples still run.
            skipped = skip
    if skipped:
        raise skipped


def run(name, text):
    test = doctest.DocTestParser().get_doctest(text, {"np": np, "fl": fl}, name, None, 0)
    try:
        doctest.DebugRunner(verbose=False).run(test)
    except doctest.UnexpectedException as raised:
        raise raised.exc_info[1] from raised.exc_info[1].__cause__
    except doctest.DocTestFailure as failure:
        example = failure.example
        pytest.fail(f"{name}: {example.source}should show {example.want}but shows {failure.got}")
