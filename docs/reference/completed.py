"""Let the reference show the signatures and docstrings that decorators complete at import.

mkdocstrings reads the source, in which the expressions and charts only have `**options`.
"""

import inspect
import re

import griffe

#: An entry for several parameters. griffe would show all of them with the first one's default.
_SHARED_ENTRY = re.compile(r"^(\w+(?:,\s\w+)+)((?:\n    .+)+)", re.MULTILINE)


class Completed(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        if func.docstring:
            func.docstring.value = _SHARED_ENTRY.sub(_one_entry_each, func.docstring.value)
        if not (func.decorators and func.parent.is_module):
            return
        imported = griffe.dynamic_import(func.path)
        if hasattr(imported, "__signature__"):
            func.docstring.value = inspect.getdoc(imported)
            parameters = imported.__signature__.parameters.values()
            func.parameters = griffe.Parameters(*map(_to_griffe, parameters))


def _one_entry_each(entry):
    return "\n".join(name + entry[2] for name in re.split(r",\s", entry[1]))


def _to_griffe(parameter):
    default = None if parameter.default is parameter.empty else repr(parameter.default)
    kind = griffe.ParameterKind[parameter.kind.name.lower()]
    return griffe.Parameter(parameter.name, kind=kind, default=default)
