"""Translation models for Creole languages.

The names in `__all__` are the public API. Every submodule is internal and may change.
"""

from typing import TYPE_CHECKING, Any

from creole_mt.errors import CreoleMTError

if TYPE_CHECKING:
    from creole_mt.translator import Translation, Translator

__version__ = "0.1.0"
__all__ = ["CreoleMTError", "Translation", "Translator"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that scoring and --help do not wait for torch.
    if name in ("Translation", "Translator"):
        from creole_mt import translator

        return getattr(translator, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
