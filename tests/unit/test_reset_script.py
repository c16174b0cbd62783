"""The script in the desktop image that moves a home's desktop settings aside."""

import os
import subprocess
import time

from vdi_testkit.vdi.install import CHECKOUT

SCRIPT = CHECKOUT / "images/desktop/common/usr/local/libexec/reset-desktop-settings"
ONE, TWO = "9000000001.5", "9000000002.5"


def reset(home, request, before=""):
    command = ["bash", "-c", f'{before} exec "$0" "$1"', SCRIPT, request]
    return subprocess.run(command, env={"HOME": home, "PATH": os.environ["PATH"]}).returncode


def write(home, *paths):
    for path in paths:
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(path)


def test_settings_are_moved_once_for_each_request_and_nothing_else_is(tmp_path):
    settings = [".config/xfce4/panel/a", ".config/autostart/b.desktop", ".gtkrc-2.0", ".cache/sessions/c"]
    others = ["Documents/thesis", ".ssh/id", ".mozilla/firefox/p", ".config/mozilla/p", ".config/git/config"]
    write(tmp_path, *settings, *others)
    assert reset(tmp_path, ONE) == 0
    [folder] = tmp_path.glob("Old desktop settings 2*")
    assert [(folder / path[1:]).read_text() for path in settings] == settings
    assert [path for path in settings + others if (tmp_path / path).exists()] == others

    write(tmp_path, settings[0])
    assert reset(tmp_path, ONE) == 0
    assert (tmp_path / settings[0]).exists()
    assert reset(tmp_path, TWO) == 0
    assert len(list(tmp_path.glob("Old desktop settings */config/xfce4/panel/a"))) == 2


def test_a_link_is_moved_and_what_it_points_to_stays(tmp_path):
    write(tmp_path, "Documents/thesis", ".config/git/config")
    (tmp_path / ".config/xfce4").symlink_to(tmp_path / "Documents")
    (tmp_path / ".cache").symlink_to("nowhere")
    assert reset(tmp_path, ONE) == 0
    [folder] = tmp_path.glob("Old desktop settings *")
    assert (folder / "config/xfce4").is_symlink()
    assert (folder / "cache").is_symlink()
    assert (tmp_path / "Documents/thesis").exists()


def test_a_home_that_takes_no_more_bytes_is_reset_at_a_later_start(tmp_path):
    write(tmp_path, ".config/xfce4/a")
    assert reset(tmp_path, ONE, before="trap '' XFSZ; ulimit -f 0;") != 0
    assert (tmp_path / ".config/xfce4/a").exists()
    assert reset(tmp_path, ONE) == 0
    assert not (tmp_path / ".config/xfce4").exists()


def failing_move(path, error):
    """Root may move anything, so `mv` is made to fail."""
    return f'mv() {{ [[ $2 != {path} ]] || {{ echo "{error}" >&2; return 1; }}; command mv "$@"; }}; export -f mv;'


def test_a_folder_that_cannot_be_moved_is_logged_and_holds_up_nothing(tmp_path, capfd):
    write(tmp_path, ".config/xfce4/a", ".gtkrc-2.0")
    assert reset(tmp_path, ONE, failing_move(".config/xfce4", "No space left on device")) != 0
    assert not list(tmp_path.glob("Old*"))
    capfd.readouterr()

    for _ in range(2):
        assert reset(tmp_path, ONE, failing_move(".config/xfce4", "Permission denied")) == 0
    assert capfd.readouterr().err.count(f"{tmp_path}/.config/xfce4 cannot be moved") == 1
    assert [path.name for path in tmp_path.glob("Old*/*")] == ["gtkrc-2.0"]


def test_a_container_that_restarts_after_the_request_has_lapsed_resets_nothing(tmp_path):
    write(tmp_path, ".config/xfce4/a")
    assert reset(tmp_path, str(time.time() - 1)) == 0
    assert [path.name for path in tmp_path.iterdir()] == [".config"]
