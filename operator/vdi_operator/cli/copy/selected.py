"""`vdi cp -l`: copies to or from every session that a selector matches, a few at a time."""

import asyncio
import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Self

from vdi_operator.api.meta import Key, Meta
from vdi_operator.api.names import ROSTER_LABEL
from vdi_operator.api.resources import PVCS
from vdi_operator.api.session import Session
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.command import GatewayFlags
from vdi_operator.cli.copy.batch import Batch, CopyOptions
from vdi_operator.cli.copy.download import add_downloads
from vdi_operator.cli.copy.remote_path import RemotePath
from vdi_operator.cli.copy.upload import add_uploads_into
from vdi_operator.cli.gateway_client import Gateway
from vdi_operator.cli.selection import Outcome, Selection, count_sessions
from vdi_operator.cli.terminal import Failure, note, say, table
from vdi_operator.cli.while_running import while_running
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.policy.access import Capability, capabilities_of
from vdi_operator.policy.hibernation import restore_problem

_EXISTS = "It exists already, and may hold their work. --skip-existing keeps it, and --replace overwrites it."


@dataclass(frozen=True)
class HandOut:
    sources: Mapping[str, bool]
    """Whether each is a folder."""
    destination: RemotePath
    needs = Capability.UPLOAD

    async def add_to(self, batch: Batch, session: str) -> object:
        batch.exists = _EXISTS
        return add_uploads_into(batch, self.sources, replace(self._folder_or_name(), session=session))

    def _folder_or_name(self) -> RemotePath:
        """Ends the destination in a slash, unless it is meant as the name of the copy.

        cp's own rule asks whether the destination exists. Here that would put a file in different places for
        different people, and a folder inside itself at a second hand-out.
        """
        destination = self.destination
        if len(self.sources) == 1 and destination.names:
            [(source, is_folder)] = self.sources.items()
            local, remote = PurePath(source), PurePath(os.fsdecode(destination.names[-1]))
            if local.name == remote.name or (
                not is_folder and local.suffix and local.suffix == remote.suffix
            ):
                return destination
        return replace(destination, ends_in_slash=True)


@dataclass(frozen=True)
class Collection:
    sources: Sequence[RemotePath]
    destination: Path
    needs = Capability.DOWNLOAD

    @classmethod
    def into(cls, destination: str, sources: Sequence[RemotePath]) -> Self:
        """Makes the folder first, so that a wrong one starts no desktop."""
        try:
            Path(destination).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Failure(f"Cannot collect into the folder {destination}: {error.strerror}.") from error
        return cls(sources, Path(destination))

    async def add_to(self, batch: Batch, session: str) -> object:
        # Kubernetes allows no slash in a session's name, and no name such as "..".
        folder = self.destination / session
        try:
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise Failure(f"{folder}: {error.strerror}.") from error
        if folder.is_symlink():
            raise Failure(f"{folder} is in the way, as it is a link.")
        try:
            sources = [replace(source, session=session) for source in self.sources]
            return await add_downloads(batch, sources, str(folder))
        except BaseException:
            with contextlib.suppress(OSError):
                folder.rmdir()  # An empty folder would look like work that was handed in empty.
            raise


async def copy_selected(
    selection: Selection, work: HandOut | Collection, options: CopyOptions, flags: GatewayFlags, parallel: int
) -> None:
    cluster = selection.cluster
    failures: dict[str, list[str]] = {}
    copies: set[asyncio.Task[object]] = set()

    async def copy(gateway: Gateway) -> str:
        batch = Batch(gateway, options)
        destination = await work.add_to(batch, gateway.session.meta.name)
        await batch.copy(show_progress=False)
        if batch.problems:
            more = len(batch.problems) - 1
            raise Failure(batch.problems[0] + (f" {more} more could not be copied." if more else ""))
        return batch.summary(destination)

    async def act(session: Session) -> Outcome:
        if task := asyncio.current_task():
            copies.add(task)
        try:
            sentence = await while_running(
                cluster, session, flags, copy, lambda stopped: _check_stopped(cluster, stopped, work.needs)
            )
        except (Failure, KubeError) as error:
            failures[session.meta.name] = [session.spec.user, str(error)]
            raise
        return Outcome(None, sentence)

    if all(ROSTER_LABEL in one.meta.labels for one in selection.sessions):
        note('This misses anyone who has deleted their session since the last "kubectl vdi roster apply".')
    try:
        await selection.run(act, at_once=parallel)
    except Failure:
        if failures:  # Among sixty other lines, a failure's own line is easily missed.
            note("")
            table(
                ["FAILED", "USER", "REASON"], sorted([name, *row] for name, row in failures.items()), err=True
            )
        raise
    finally:
        await _let_desktops_stop([task for task in copies if not task.done()])
    say(f"Done for {count_sessions(len(selection.sessions))}.")


async def _let_desktops_stop(copies: Sequence[asyncio.Task[object]]) -> None:
    """After Ctrl-C, the cluster's client must stay open until each copy has stopped the desktop that it started."""
    if not copies:
        return
    note("Stopping the desktops that were started for this. Press Ctrl-C again to leave them running.")
    for task in copies:
        task.cancel()
    await asyncio.wait(copies)


async def _check_stopped(cluster: Cluster, session: Session, needs: Capability) -> None:
    """Raises if starting the desktop would be in vain."""
    if not session.spec.persistence.enabled or await cluster.scratch_home_warning(session):
        raise Failure("It is stopped, and its home keeps no files while it is. Copy while it runs.")
    template = await cluster.get_template(session.spec.template)
    if template and needs not in capabilities_of(template.spec.connection):
        cause = f"does not allow {needs.lower()}s" if template.spec.agent.enabled else "has no desktop agent"
        raise Failure(f'Its template "{template.meta.name}" {cause}.')
    if session.status.checkpoint:
        home_is_gone = await _home_is_gone(cluster, session)
        if problem := restore_problem(
            session, template.spec if template else None, home_is_gone=home_is_gone
        ):
            raise Failure(f"{problem} It is left hibernated, for its user to decide.")


async def _home_is_gone(cluster: Cluster, session: Session) -> bool:
    """True if the PVC is known not to be the one that the session's checkpoint was taken with."""
    checkpoint, name = session.status.checkpoint, session.status.claim_name
    try:
        body = await cluster.client.get(PVCS, Key(session.meta.namespace, name)) if name else None
    except ApiError as error:
        if error.code != 403:
            raise
        return False
    pvc = Meta.read(body) if body else None
    return pvc is None or bool(pvc.deleting) or (checkpoint is not None and checkpoint.claim_uid != pvc.uid)
