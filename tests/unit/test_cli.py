"""What `vdi` does before it has a cluster."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from vdi_operator.cli import commands, terminal
from vdi_operator.cli.commands.operator import operator
from vdi_operator.cli.completion import answer_kubectl
from vdi_operator.cli.main import main
from vdi_operator.kube.lease import LEASE_SECONDS

HOSTILE = "a\x1b]0;title\x07\x9b2J\r\n\u202e\x7f"
SERVER_LIBRARIES = {"kopf", "uvloop", "prometheus_client", "aiohttp.web", "authlib", "cryptography"}
UNUSED_KUBERNETES_CLIENTS = {
    "kubernetes.client",
    "kubernetes.aio.dynamic",
    "requests",
    "urllib3",
    "websocket",
}


@pytest.fixture
def vdi(tmp_path):
    """Its cluster is a port that is held here, and that nothing listens on."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = {
            "current-context": "down",
            "contexts": [{"name": "down", "context": {"cluster": "down", "user": "someone"}}],
            "clusters": [
                {"name": "down", "cluster": {"server": f"https://127.0.0.1:{closed.getsockname()[1]}"}}
            ],
            "users": [{"name": "someone", "user": {"token": "unused"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        runner = CliRunner(env={"KUBECONFIG": str(tmp_path / "config")})
        yield lambda *words, **env: runner.invoke(
            main, words, env=env, prog_name="vdi", catch_exceptions=False
        )


def test_help_imports_nothing_slow():
    script = """
import sys
before = set(sys.modules)
from vdi_operator.cli.main import main
for words in [[], *([name] for name in main.commands)]:
    main.main([*words, "--help"], standalone_mode=False)
print(*{name.partition(".")[0] for name in set(sys.modules) - before}, file=sys.stderr)
"""
    imported = set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.split()
    )

    assert imported - sys.stdlib_module_names == {"click", "vdi_operator"}
    assert "asyncio" not in imported


def test_every_file_in_commands_is_a_verb():
    files = [path.stem for path in Path(commands.__file__).parent.glob("[!_]*.py")]

    assert sorted(command.name for command in main.commands.values()) == sorted(
        name.replace("_", "-") for name in files
    )


def python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("words", "also_unused"),
    [
        (["list"], {"vdi_operator.api.template", "vdi_operator.cli.commands.start"}),
        (["start", "xfce"], set()),
        (["doctor"], set()),
        (["cp", "xfce:a", "."], {"vdi_operator.api.template"}),
    ],
    ids=["list", "start", "doctor", "cp"],
)
def test_a_verb_leaves_heavy_modules_unimported(vdi, tmp_path, words, also_unused):
    script = f"""
import sys
from vdi_operator.cli.main import main
try:
    main({words})
except SystemExit:
    print(*sys.modules)
"""
    done = python(script, KUBECONFIG=str(tmp_path / "config"))

    assert "Cannot reach the cluster" in done.stdout + done.stderr
    imported = set(done.stdout.split())
    assert "kubernetes.aio.config.kube_config" in imported
    assert imported & (SERVER_LIBRARIES | UNUSED_KUBERNETES_CLIENTS | also_unused) == set()


def test_a_deferred_package_is_complete_for_whoever_asks_for_more():
    script = """
from vdi_operator.cli.startup import tune_process
tune_process()
import kubernetes
from kubernetes.utils import parse_quantity
print(parse_quantity("1Ki"), kubernetes.config.load_kube_config.__name__, kubernetes.aio.watch.Watch.__name__)
"""
    assert python(script).stdout.split() == ["1024", "load_kube_config", "Watch"]


def test_skipping_aiohttps_ca_bundle_leaves_the_environment_as_it_was():
    script = """
import os
from vdi_operator.cli import startup
startup.tune_process()
startup.import_aiohttp_without_ca_bundle()
print(os.environ.pop("SSL_CERT_FILE"))
startup.import_aiohttp_without_ca_bundle()
print(os.environ.get("SSL_CERT_FILE"))
"""
    assert python(script, SSL_CERT_FILE="/company.pem").stdout.split() == ["/company.pem", "None"]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["list"], 1, "Cannot reach the cluster at https://127.0.0.1:"),
        (["doctor"], 1, "Cannot reach the cluster at https://127.0.0.1:"),
        (["doctor"], 1, '"kubectl config current-context" names the right cluster'),
        (["--kubeconfig=/nowhere", "homes"], 1, "there is no kubeconfig at /nowhere"),
        (["--context=other", "list"], 1, "other"),
        (["list", f"--kubeconfig=/{HOSTILE}"], 1, r"/a\x1b]0;title"),
        (["start", "../pods"], 2, "is not a name"),
        (["connect", HOSTILE], 2, "is not a name"),
        (["list", "-n", "a/b"], 2, "is not the name of one namespace"),
        (["list", "-o", "xml"], 2, "is not one of 'json', 'yaml'"),
        (["resume", "work", "--timeout=soon"], 2, "is not a duration"),
        (["-A", "delete", "work"], 2, '"delete" does not take --all-namespaces'),
        (["share", "work", "--remove"], 2, "Name the user or the group"),
        (["share", "work", "bob", "--remove", "--control"], 2, "--remove takes neither"),
        (["extend", "work"], 2, "Give either a duration, such as 2h"),
        (["extend", "work", "2h", "--until=18:00"], 2, "Give either a duration"),
        *(
            (["extend", "work", *words.split()], 2, "is not a duration such as 90s, 1h30m or 30d")
            for words in ("8", "8 hours", "0h", "-2h", "1.5h")
        ),
        *(
            (["extend", "work", f"--until={time}"], 2, "is not a time such as 18:00")
            for time in ("tomorrow", "25:00", "2027-02-30", "9999-01-01", "")
        ),
        (["purge"], 2, "Give --user NAME, --unused-for DURATION, or both"),
        (["purge", "--user="], 2, "is not a user name"),
    ],
)
def test_a_mistake_gets_a_message(vdi, words, code, message):
    result = vdi(*words)

    assert (result.exit_code, message in result.output) == (code, True), result.output
    assert result.output.replace("\n", "").isprintable()


@settings(derandomize=True, max_examples=200)
@given(st.text(st.characters(exclude_categories=())))
def test_any_text_becomes_printable_and_printable_text_stays(text):
    assert terminal.plain(text).isprintable()
    assert (terminal.plain(text) == text) == text.isprintable()


@pytest.mark.parametrize("style", ["json", "yaml"])
def test_data_keeps_its_value_without_steering_the_terminal(style, capsys):
    terminal.dump({"user": HOSTILE}, style)

    printed = capsys.readouterr().out
    assert printed.replace("\n", "").isprintable()
    assert yaml.safe_load(printed) == {"user": HOSTILE}


def test_completion_is_silent_when_the_cluster_is_down(vdi):
    result = vdi(_VDI_COMPLETE="bash_complete", COMP_WORDS="vdi connect ", COMP_CWORD="2")

    assert (result.exit_code, result.output.strip()) == (0, "")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_has_a_completion_script(vdi, shell):
    assert f"_VDI_COMPLETE={shell}_complete" in vdi("completion", shell).stdout


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        (["res"], ["restart", "restore", "resume", ":4"]),
        (["list", "-o", "y"], ["yaml", ":4"]),
        (["--kubeconfig", ""], [":0"]),
    ],
)
def test_kubectl_is_answered_in_its_own_format(words, answer, capsys):
    answer_kubectl(main, words)

    assert [line.split("\t")[0] for line in capsys.readouterr().out.splitlines()] == answer


def test_the_lease_flag_defaults_to_the_duration_that_the_doctor_assumes():
    [flag] = [option for option in operator.params if option.name == "lease_seconds"]
    assert flag.default == flag.type.max == LEASE_SECONDS
