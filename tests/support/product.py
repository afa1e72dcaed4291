"""The real `modeltap` command, as a process."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil

from modeltap.config.servers import BUILT_IN_UPSTREAMS
from tests.support.console import Console, answers, http
from tests.support.waiting import eventually, free_port

MODELTAP = (sys.executable, "-m", "modeltap_cli")


def clean_environment(**variables):
    """Without the developer's own settings, keys and proxies."""
    prefixes = (
        "MODELTAP_",
        "OTEL_",
        "OPENAI_",
        "ANTHROPIC_",
        "GOOGLE_",
        "GEMINI_",
        "AWS_",
        "AZURE_",
    )
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(prefixes) and not name.upper().endswith("_PROXY")
    } | variables


class Product(Console):
    """Every built-in upstream leads to `upstream_url`. `config` is the text of modeltap.toml."""

    def __init__(
        self, folder, upstream_url, config="", arguments=(), environment=None, command=MODELTAP
    ):
        self._command = command
        self.folder = folder
        self.data_dir = folder / "data"
        self.log = folder / "modeltap.log"
        self.port, self.console_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.console_url = f"http://127.0.0.1:{self.console_port}"
        self.environment = clean_environment(MODELTAP_URL=self.console_url, **(environment or {}))
        self.processes = {}
        upstreams = [f"--upstream={name}={upstream_url}" for name in BUILT_IN_UPSTREAMS]
        self._proxy_options = [f"--port={self.port}", *upstreams, *arguments]
        (folder / "modeltap.toml").write_text(config)

    def start(self, command="serve"):
        """Start "serve", "proxy" or "collector", and wait until it answers."""
        options, urls = [f"--data-dir={self.data_dir}"], []
        if command != "collector":
            options += self._proxy_options
            urls.append(self.url)
        if command != "proxy":
            options.append(f"--console-port={self.console_port}")
            urls.append(self.console_url)
        with self.log.open("ab") as log:
            process = self.processes[command] = subprocess.Popen(
                [*self._command, command, *options],
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
            )
        eventually(
            lambda: process.poll() is not None or all(answers(f"{url}/healthz") for url in urls), 90
        )
        assert process.poll() is None, self.log.read_text()
        return self

    def stop(self, command="serve"):
        """SIGTERM, and the exit status."""
        process = self.processes.pop(command)
        process.terminate()
        return process.wait(90)

    def children(self, command="serve"):
        """By role: "the collector", "worker 1" and so on."""
        children = psutil.Process(self.processes[command].pid).children()
        found = {}
        for child in children:
            with suppress(psutil.Error, IndexError):
                found[child.cmdline()[-1]] = child
        return found

    def kill(self):
        for command, process in list(self.processes.items()):
            with suppress(psutil.NoSuchProcess):
                children = self.children(command).values()
                process.kill()
                for child in children:
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
            self.processes.pop(command).wait()

    def send(self, path, value=None, headers=None, method="POST", **options):
        """A request through the proxy. `value` is bytes or JSON."""
        body = {"body": value} if isinstance(value, bytes) else {"json": value}
        return http(method, self.url + path, headers=headers, **body, **options)

    def run(self, *arguments, **options):
        """Another `modeltap` command, pointed at this one."""
        options = {"cwd": self.folder, "env": self.environment, "timeout": 150} | options
        return subprocess.run([*MODELTAP, *arguments], capture_output=True, text=True, **options)
