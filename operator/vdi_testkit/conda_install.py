"""`python -m vdi_testkit.conda_install CHANNEL NAME VERSION PREFIX`. A failure's cause goes to stdout."""

import asyncio
import os
import sys

import rattler

from vdi_testkit.cache import cache_dir


async def install(channel: str, name: str, version: str, prefix: str) -> None:
    downloads = cache_dir() / "conda-downloads"
    records = await rattler.solve(
        [channel],
        [f"{name} =={version}"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=downloads / "packages",
        execute_link_scripts=False,
        show_progress=sys.stderr.isatty(),
    )


if __name__ == "__main__":
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no base class
        print(error, flush=True)
        os._exit(1)
    # An orderly exit can abort in rattler's native threads.
    os._exit(0)
