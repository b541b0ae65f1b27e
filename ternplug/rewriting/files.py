"""A host's model from its file, whichever host wrote it."""

from pathlib import Path
from typing import Any

from ternplug.host import host_names, load_host
from ternplug.model.file import is_model_file


def load_host_model(path: Path) -> Any:
    """Hosts share suffixes such as .json, so each that has the file's is asked in turn."""
    if is_model_file(path):
        raise ValueError(f"{path} is a ternplug model already, not a host's")
    failures = []
    for name in host_names():
        try:
            host = load_host(name)
            if path.suffix in host.model_suffixes:
                return host.load_native(path)
            failures.append(f"{name} models end in {' or '.join(host.model_suffixes)}")
        except (ValueError, ModuleNotFoundError) as error:
            failures.append(str(error))
    raise ValueError(f"cannot read {path} as a host's model: {'; '.join(failures)}")
