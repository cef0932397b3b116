"""Runs a pod as a kubelet would: its containers' commands, environment and volumes, on a host of its own."""

import base64
import contextlib
import re
import subprocess
import sys

import psutil

from tests.cluster.images import TOOLS, java_home

# No /tmp and no source: a container sees the system's programs, its image and its volumes.
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/sys", sys.base_prefix]


class Container:
    def __init__(self, command, env, mounts, image, host, hostname, log):
        self.log = log
        sandbox = ["bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc", "--unshare-uts"]
        sandbox += ["--cap-drop", "ALL", "--hostname", hostname, "--proc", "/proc", "--dev", "/dev"]
        system = {str(path): path for path in [*_SYSTEM, TOOLS, java_home()]}
        # Sorted, so that no folder hides a mount inside it.
        for path, source in sorted((system | image.mounts | mounts).items()):
            sandbox += ["--bind" if path in mounts else "--ro-bind-try", source, path]
        sandbox += ["--remount-ro", "/", "--chdir", image.workdir, "--clearenv"]
        for name, value in (image.env | env).items():
            sandbox += ["--setenv", name, value]
        with log.open("w") as stream:
            command = ["ip", "netns", "exec", host.namespace, *sandbox, *command]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream)

    def processes(self):
        """The container's command, then what that has started."""
        return psutil.Process(self.process.pid).children(recursive=True)[1:]

    def kill(self):
        self.process.kill()
        self.process.wait()


class Pod:
    def __init__(self, manifest, host, folder):
        self.manifest, self.host, self._folder = manifest, host, folder
        self.name, self.labels = manifest["metadata"]["name"], manifest["metadata"]["labels"]
        self.hostname = manifest["spec"].get("hostname", self.name)
        self.containers = {}
        self.reported = False

    def start(self, control_plane, images, mounts):
        volumes = {each["name"]: self._volume(each, control_plane) for each in self.manifest["spec"]["volumes"]}
        for spec in self.manifest["spec"]["containers"]:
            image = images[spec["image"].rpartition("/")[2].partition(":")[0]]
            env = self._environment(spec, control_plane)
            command = expand([*spec.get("command", image.entrypoint), *spec.get("args", [])], env)
            its_mounts = mounts | {each["mountPath"]: volumes[each["name"]] for each in spec["volumeMounts"]}
            log = self._folder / f"{spec['name']}.log"
            self.containers[spec["name"]] = Container(command, env, its_mounts, image, self.host, self.hostname, log)

    @property
    def exit_code(self):
        """That of the first container to end."""
        codes = (container.process.poll() for container in self.containers.values())
        return next((code for code in codes if code is not None), None)

    @property
    def logs(self):
        return "".join(container.log.read_text(errors="replace") for container in self.containers.values())

    def kill(self):
        for container in self.containers.values():
            container.kill()

    def lose_power(self):
        self.host.unplug()
        self.kill()

    def terminate(self):
        for container in self.containers.values():
            with contextlib.suppress(psutil.NoSuchProcess):
                container.processes()[0].terminate()

    def _volume(self, volume, control_plane):
        folder = self._folder / volume["name"]
        folder.mkdir(parents=True)
        if "emptyDir" not in volume:
            for name, text in control_plane.request("GET", f"configmaps/{volume['configMap']['name']}")["data"].items():
                (folder / name).write_text(text)
                (folder / name).chmod(0o444)
            folder.chmod(0o555)
        return folder

    def _environment(self, spec, control_plane):
        env = {}
        for source in spec.get("envFrom", []):
            secret = control_plane.request("GET", f"secrets/{source['secretRef']['name']}")
            env |= {name: base64.b64decode(value).decode() for name, value in secret["data"].items()}
        fields = {f"metadata.labels['{name}']": value for name, value in self.labels.items()}
        fields["status.podIP"] = self.host.address
        for entry in spec.get("env", []):
            env[entry["name"]] = entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        return env


def expand(words, env):
    """Kubernetes' $(NAME). It would leave an unknown name as it is; here that is an error."""
    return [re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], word) for word in words]
