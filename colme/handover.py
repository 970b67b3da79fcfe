"""Handing an algorithm from the user's program to the node processes that it starts."""

import sys
from pathlib import Path

import cloudpickle

from colme.estimate.registry import BUILT_IN, MODELS, find_algorithm
from colme.protocol.errors import InputError
from colme.settings import Settings

PLUGIN = """\
import pickle, sys
from colme import register_algorithm

sys.path += {search_path!r}
register_algorithm({name!r})(pickle.loads({pickled!r}))
"""


def plugins_for(settings: Settings, folder: Path) -> list[str]:
    """A copy of the class, since a node cannot import a notebook and must not rerun a script."""
    name = settings.algorithm
    if name in BUILT_IN | MODELS:
        return []
    algorithm = find_algorithm(name)
    module = sys.modules.get(algorithm.__module__)
    if {algorithm.__module__, getattr(module, "__file__", None)} & set(settings.plugin):
        return []
    copied = cloudpickle.list_registry_pickle_by_value()
    copy_module = module is not None and module.__name__ not in copied
    if copy_module:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = cloudpickle.dumps(algorithm)
    except Exception as error:
        raise InputError(
            f"cannot hand {algorithm.__name__} to the nodes ({error}); register it in a file of "
            "its own, and pass plugin='that_file.py'"
        ) from error
    finally:
        if copy_module:
            cloudpickle.unregister_pickle_by_value(module)
    search_path = [str(Path(entry).absolute()) for entry in sys.path]
    path = folder / "handed_over.py"
    path.write_text(PLUGIN.format(search_path=search_path, name=name, pickled=pickled), "utf-8")
    return [str(path)]
