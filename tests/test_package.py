import ast
import inspect
import pydoc
import re
import subprocess
import sys
from pathlib import Path

import jedi
import polars as pl
import polars.selectors as cs
import pytest
from mypy import api as mypy

import polars_imb as imb
from polars_imb import arrays
from polars_imb._formulas.metric import METRICS

ROOT = Path(__file__).parents[1]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=ROOT)


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, polars; a = set(sys.modules); import polars_imb; print(*set(sys.modules) - a)"
    )
    loaded = {name.partition(".")[0] for name in python("-c", code).stdout.split()}
    assert loaded - sys.stdlib_module_names - {"polars"} == {"polars_imb"}


def test_arrays_does_not_load_imbalanced_learn():
    code = "import sys, polars_imb.arrays; print('imblearn' in sys.modules)"
    assert python("-c", code).stdout == "False\n"


@pytest.mark.parametrize(
    ("module", "code", "extra"),
    [
        ("altair", "pl.DataFrame({'y': [1]}).imb.plot.pr('y', 'y')", "plot"),
        ("distributed", "imb.dask.count(None, 'x', 'y')", "dask"),
        ("sklearn", "import polars_imb.arrays", "sklearn"),
    ],
)
def test_a_missing_extra_says_what_to_install(module, code, extra):
    setup = f"import sys; sys.modules[{module!r}] = None; import polars as pl, polars_imb as imb"
    assert f"pip install 'polars-imb[{extra}]'" in python("-c", f"{setup}; {code}").stderr


def test_every_formula_is_exported_and_has_a_row_in_the_docs():
    table = (ROOT / "docs" / "metrics.md").read_text(encoding="utf-8")
    for name, metric in METRICS.items():
        needs_more = metric.per_class and metric.reads & {"amount", "threshold"}
        assert name in imb.__all__ or needs_more or metric.bound_of or metric.kind == "multiclass"
        assert metric.bound_of or f"\n| `{name}` |" in table


def test_imports_point_one_way():
    layers = ["_extras", "_polars", "_formulas", "_call", "_counts", "_evaluation", "_stats"]
    layers += ["_weak"]
    layers += ["_tables", "metrics", "vdm", "arrays", "sklearn", "plot", "dask", "_namespace"]
    for path in (ROOT / "polars_imb").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("polars_imb"):
                used = [*node.module.split("."), node.names[0].name][1]
                assert own == "__init__" or layers.index(used) <= layers.index(own), (path, used)


def is_unstable(owner, name):
    """Whether Polars' docstring says so of the whole function or class, not of one parameter."""
    text = inspect.getdoc(getattr(owner, name, None)) or ""
    return bool(re.search("unstable|experimental", text.split("Parameters\n")[0]))


def unstable_uses(code):
    """The unstable Polars names in some code.

    A method is known only by its name. So it counts if it is unstable in every class that has it,
    and neither a dict nor the code itself defines one of that name.
    """
    spaces = ["arr", "bin", "cat", "dt", "list", "meta", "name", "str", "struct"]
    classes = [pl.Expr, pl.Series, pl.DataFrame, pl.LazyFrame, dict]
    classes += [type(getattr(pl.first(), space)) for space in spaces]
    modules, nodes = {"pl": pl, "cs": cs}, list(ast.walk(ast.parse(code)))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    found = set()
    for node in (node for node in nodes if isinstance(node, ast.Attribute)):
        if module := modules.get(getattr(node.value, "id", None)):
            owners = [module]
        else:
            owners = [each for each in classes if node.attr not in own and hasattr(each, node.attr)]
        if owners and all(is_unstable(owner, node.attr) for owner in owners):
            found.add(node.attr)
    return found


def test_unstable_polars_calls_are_in_one_module():
    paths = (ROOT / "polars_imb").rglob("*.py")
    texts = {path: path.read_text(encoding="utf-8") for path in paths}
    # A class, a function and a method show that each kind is found.
    allowed = unstable_uses(texts.pop(ROOT / "polars_imb" / "_polars.py"))
    assert {"QueryOptFlags", "pipe_with_dtype", "collect_batches"} <= allowed
    assert unstable_uses("\n".join(texts.values())) == set()


def test_an_editor_sees_each_metrics_own_signature_and_text():
    project = jedi.Project(ROOT)
    for name in METRICS.keys() & imb.__all__:
        function = getattr(imb, name)
        script = jedi.Script(f"import polars_imb as imb\nimb.{name}(", project=project)
        [seen] = script.get_signatures()
        assert seen.name == name
        assert [p.name for p in seen.params] == list(inspect.signature(function).parameters)
        assert seen.docstring(raw=True).splitlines()[0] == function.__doc__.splitlines()[0]


def test_the_version_is_the_changelogs_newest_release():
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    releases = [part for part in changelog.split("\n## ")[1:] if not part.startswith("Unreleased")]
    assert releases[0].startswith(imb.__version__)


def test_every_public_name_has_an_example():
    public = [getattr(m, name) for m in (imb, imb.plot, imb.dask, arrays) for name in m.__all__]
    for value in [*public, imb.VDM.pairwise, imb.VDM.neighbors, imb.VDM.distance]:
        assert ">>>" in value.__doc__, value


@pytest.mark.parametrize("frame", [pl.DataFrame(), pl.LazyFrame()], ids=["eager", "lazy"])
def test_the_namespace_shows_the_real_functions(frame):
    for name in imb.__all__:
        first, *rest = inspect.signature(getattr(imb, name)).parameters
        if first == "frame":
            assert list(inspect.signature(getattr(frame.imb, name)).parameters) == rest
    text = pydoc.render_doc(frame.imb.report, renderer=pydoc.plaintext)
    assert "report(y_true" in "".join(text.split())
    assert "Judge each class against all others." in text


def test_the_kind_of_frame_is_kept_in_the_types(tmp_path):
    calls = [
        f"{name}(frame, 'y', 'p')"
        for name in [
            "confusion",
            "report",
            "summary",
            "sweep",
            "best_threshold",
            "ranking",
            "gains",
            "calibration",
            "vdm_table",
            "vdm_encode",
        ]
    ]
    lines = ["from typing import assert_type", "import polars as pl", "import polars_imb as imb"]
    for kind in ["DataFrame", "LazyFrame"]:
        lines.append(f"def check_{kind}(frame: pl.{kind}) -> None:")
        lines += [
            f"    assert_type(imb.{call}, pl.{kind})" for call in [*calls, "vdm_join(frame, frame)"]
        ]
        lines.append("    assert_type(imb.intervals(frame, 'y', 'p'), pl.DataFrame)")
    lines.append("assert_type(imb.recall('y', 'p', average='macro'), pl.Expr)")
    lines.append("imb.recall('y', 'p', average='mean')  # type: ignore[arg-type]")
    (tmp_path / "usage.py").write_text("\n".join(lines))
    options = ["--strict", "--follow-imports=silent", "--config-file=", f"--cache-dir={tmp_path}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MYPYPATH", str(ROOT))
        report, errors, status = mypy.run([*options, str(tmp_path / "usage.py")])
    assert status == 0, report + errors
