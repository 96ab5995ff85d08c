"""A real OpenSSH server on loopback, with keys and configuration of its own. It never reads or writes ~/.ssh."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

SSH, SSHD = shutil.which("ssh"), shutil.which("sshd", path=f"{os.defpath}:/usr/sbin:/usr/local/sbin")
_HERE = Path(__file__).resolve().parent


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _write_configuration(folder, port):
    for name in ("host", "user", "stranger"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / "known").write_text(f"rack {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        PidFile none
        StrictModes no
        UsePAM no
        PermitUserRC no
        PermitOpen 127.0.0.1:{port}
        SetEnv HOME={folder}/home
    """)
    throttle = shlex.join([sys.executable, str(_HERE / "throttle.py"), str(port)])
    (folder / "config").write_text(f"""
        Host stranger
            IdentityFile {folder}/stranger
        Host unknown
            HostKeyAlias unknown
        Host closed
            ProxyCommand false
        Host behind
            ProxyJump rack
        Host slow-*
            ProxyCommand {throttle} %n {folder}/carried
        Host * !stranger
            IdentityFile {folder}/user
        Host *
            HostName 127.0.0.1
            Port {port}
            HostKeyAlias rack
            UserKnownHostsFile {folder}/known
            GlobalKnownHostsFile none
            IdentitiesOnly yes
            IdentityAgent none
            UpdateHostKeys no
    """)
    (folder / "bin" / "ssh").write_text(f'#!/bin/sh\nexec {SSH} -F {folder}/config "$@"\n')
    (folder / "bin" / "ssh").chmod(0o755)


@contextmanager
def serving(folder):
    """Gives the PATH on which `ssh` knows only this server, and a remote command that works in `folder/home`."""
    for name in ("bin", "home"):
        (folder / name).mkdir()
    _write_configuration(folder, _free_port())
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # which sshd insists on, as root
    with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", folder / "log"]) as server:
        try:
            while True:
                assert server.poll() is None, (folder / "log").read_text()
                with suppress(FileNotFoundError):
                    if "Server listening" in (folder / "log").read_text():
                        break
                time.sleep(0.02)
            engine = shlex.join([sys.executable, str(_HERE.parent / "main.py")])
            yield f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}", f"cd && {engine}"
        finally:
            server.terminate()
