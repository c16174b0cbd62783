"""Writes the runtime into a node's folder. Each file changes in one step, since containers start meanwhile."""

import io
import zipfile
from importlib import resources
from pathlib import Path

from vdi_operator.hibernation import node
from vdi_operator.hibernation.node.folder import Folder, write_atomically, write_json


def install(folder: Folder, store: Path) -> None:
    """`store` is the path that the node itself knows."""
    sources, program = resources.files(node), io.BytesIO()
    with zipfile.ZipFile(program, "w") as archive:
        archive.writestr("__main__.py", "from node.main import main\n\nmain()\n")
        for source in sources.iterdir():
            if source.name.endswith(".py"):
                archive.writestr(f"node/{source.name}", source.read_bytes())
    folder.create()
    write_json(folder.settings, {"store": str(store)})
    write_atomically(folder.path / "node.pyz", program.getvalue())
    write_atomically(folder.path / "runc", (sources / "runc.sh").read_bytes(), 0o700)
