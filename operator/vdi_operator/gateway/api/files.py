"""The routes that list, download and upload the files of a desktop's home."""

from aiohttp import web

from vdi_operator.gateway.api.agent_access import using_agent
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.endpoint import PREFIX, SESSION, Endpoint
from vdi_operator.gateway.streams.agent.files.download import DownloadOptions, relay_download
from vdi_operator.gateway.streams.agent.files.listing import FileList
from vdi_operator.gateway.streams.agent.files.paths import HomePath
from vdi_operator.gateway.streams.agent.files.refusals import DETAILED, WITHOUT_DETAIL
from vdi_operator.gateway.streams.agent.files.transfer import Transfer
from vdi_operator.gateway.streams.agent.files.upload import UploadOptions, relay_upload
from vdi_operator.policy.access import Capability

_FILES = f"{SESSION}/files/{{path}}"


async def download(call: Call) -> web.StreamResponse:
    """Download a file or a folder's zip, or list a folder. The empty path is the home. HEAD works too."""
    async with using_agent(call, Capability.DOWNLOAD) as (connection, agent):
        transfer = Transfer(call.services, connection, _path(call), "download")
        return await relay_download(transfer, agent, call.query(DownloadOptions))


async def upload(call: Call) -> web.Response:
    """Upload a file, or make a folder if the path ends in a slash. Missing parent folders are made."""
    async with using_agent(call, Capability.UPLOAD) as (connection, agent):
        transfer = Transfer(call.services, connection, _path(call), "upload")
        refusals = DETAILED if connection.grant.allows(Capability.DOWNLOAD) else WITHOUT_DETAIL
        await relay_upload(transfer, agent, call.query(UploadOptions), refusals)
    return web.Response(status=201)


def _path(call: Call) -> HomePath:
    """Reads the raw path, because the router's decoding loses bytes that are not UTF-8."""
    return HomePath.parse(call.request.rel_url.raw_path.split("/", (PREFIX + _FILES).count("/"))[-1])


ENDPOINTS = (
    Endpoint("GET", _FILES, download, FileList, query=DownloadOptions, sends_file=True),
    Endpoint("PUT", _FILES, upload, status=201, query=UploadOptions, takes_file=True),
)
