"""A repository for the HIP that is installed on this machine. docs/install.md says how to use it."""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "hip",
    hdrs = glob(["include/hip/**"]),
    defines = ["__HIP_PLATFORM_AMD__=1"],
    features = ["-parse_headers"],
    includes = ["include"],
    # HIP finds the rest of ROCm from its own place. In `srcs` it would be loaded through a link of Bazel's instead.
    linkopts = ["'{library}'", "'-Wl,-rpath,{folder}'"],
    visibility = ["//visibility:public"],
)
"""

def _release(folder):
    return [int(part) for part in folder.basename[len("core-"):].split(".") if part.isdigit()]

def _prefixes(ctx):
    """The order is that of cmake/streamguard-runtimes.cmake."""
    chosen = [ctx.os.environ[name] for name in ["ROCM_PATH", "HIP_PATH"] if ctx.os.environ.get(name)]
    rocm = ctx.path("/opt/rocm")
    releases = [entry for entry in rocm.readdir() if entry.basename.startswith("core-")] if rocm.exists else []
    return chosen + [rocm] + sorted(releases, key = _release, reverse = True) + ["/opt/rocm/core"]

def _local_hip(ctx):
    for prefix in _prefixes(ctx):
        if not ctx.path("%s/include/hip/hip_runtime_api.h" % prefix).exists:
            continue
        for folder in ["%s/lib" % prefix, "%s/lib64" % prefix]:
            for library in ctx.path(folder).readdir() if ctx.path(folder).exists else []:
                stem, _, major = library.basename.rpartition(".")
                if stem == "libamdhip64.so" and major.isdigit():
                    ctx.symlink(ctx.path("%s/include/hip" % prefix).realpath, "include/hip")
                    ctx.file("BUILD.bazel", _BUILD.format(library = library, folder = folder))
                    return
    fail("HIP was not found (install ROCm, or set ROCM_PATH); a HIP in the system's folders needs no local_hip")

local_hip = repository_rule(
    implementation = _local_hip,
    environ = ["ROCM_PATH", "HIP_PATH"],
    configure = True,
    local = True,
    doc = "Defines `:hip` for the HIP in ROCM_PATH, HIP_PATH or /opt/rocm.",
)
