"""Makes the API calls that start a Job, and the live reads on which ending one depends."""

import secrets
from typing import Any

from vdi_operator.actions.backups import read_repository, secret_is_not_allowed
from vdi_operator.api.meta import Json, Key, Meta
from vdi_operator.api.names import HOME_LABEL
from vdi_operator.api.resources import JOBS, PODS, SECRETS
from vdi_operator.home.caches import HomeCaches, key_of
from vdi_operator.home.snapshot import HomeSnapshot
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError
from vdi_operator.restic.errors import BackupError, Fault
from vdi_operator.workload.restic_job import JobRequest, JobSettings, build_job, build_job_secret, job_name


class JobStarter:
    def __init__(
        self, client: Client, caches: HomeCaches, system_namespace: str, settings: JobSettings
    ) -> None:
        self._client = client
        self._caches = caches
        self._system_namespace = system_namespace
        self._settings = settings

    async def start(self, request: JobRequest, owner: Json) -> str | None:
        """Creates a suspended Job and its Secret. Returns its UID, or None if the home has just got another Job."""
        if not self._settings.image:
            raise BackupError(Fault.JOB_CANNOT_START, "The operator was started without --backup-image.")
        allowed = self._settings.repository_secrets
        if allowed and request.repository_secret not in allowed:
            # The operator may be able to read it, but the gateway could not list what was backed up there.
            raise secret_is_not_allowed(request.repository_secret)
        repository = await read_repository(
            self._client, Key(self._system_namespace, request.repository_secret), request.home
        )
        name = job_name(key_of(request.home).name)
        # The Secret of an earlier Job may not have been collected yet, so each gets a name of its own.
        secret = f"{name}-{secrets.token_hex(4)}"
        try:
            job = await self._client.create(JOBS, build_job(request, self._settings, owner, secret))
            self._caches.jobs.put(job)
            await self._client.create(
                SECRETS, build_job_secret(secret, Meta.read(job), request.task, repository)
            )
        except ApiError as error:
            if error.reason == "AlreadyExists" and await self.read_live(
                self._caches.jobs, Key(request.home.namespace, name)
            ):
                return None
            if error.code >= 500 or error.code == 429:
                raise
            message = f"The Job cannot be created: {str(error).rstrip('.')}."
            raise BackupError(Fault.JOB_CANNOT_START, message) from error
        return Meta.read(job).uid

    async def read_live(self, cache: Cache[Any], key: Key) -> bool:
        """Brings the cache up to date on one object, and returns whether that is in it."""
        known, body = cache.get(key), await self._client.get(cache.resource, key)
        # An object that the cache's watch does not select would stay in it for ever.
        label = cache.selector.partition("=")[0]
        if body and (not label or label in body["metadata"].get("labels", {})):
            cache.put(body)
        elif known:
            cache.evict(key, known.meta.uid, known.meta.version)
        return cache.get(key) is not None

    async def refresh(self, home: HomeSnapshot) -> None:
        """Reads the home's Job, its Pod and the desktop live."""
        caches, key = self._caches, key_of(home.identity)
        job = home.job.meta.key if home.job else Key(key.namespace, job_name(key.name))
        # The Job comes first, so that one which has ended is never seen with a Pod that has not.
        if await self.read_live(caches.jobs, job) and (found := caches.jobs.get(job)):
            labels = f"{HOME_LABEL}={found.meta.labels.get(HOME_LABEL, '')},{caches.job_pods.selector}"
            async for pod in self._client.list(PODS, key.namespace, labels=labels):
                caches.job_pods.put(pod, notify=False)
        await self.read_live(caches.shared.pods, key)
