"""Optional dependencies."""

from importlib import import_module


def require(module: str, *, extra: str) -> None:
    """Import a module, or say which extra brings it."""
    try:
        import_module(module)
    except ImportError as error:
        raise ImportError(
            f"polars_imb needs {module} for this; run: pip install 'polars-imb[{extra}]'"
        ) from error
