"""A plugin's own functions and data win over the process's."""

import ctypes
import os
import platform
import shutil
import subprocess

import ophost
import pytest

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="the flag is for x86-64")

RIVAL = """
int rival_function(void) { return -1; }
int rival_chosen(void) { return -1; }
int rival_table[2] = {-1, -1};
__thread int rival_padding[5], rival_local = -1;
"""

# glibc has a step() and a `timezone`. Each digit of the sum is one way to reach a symbol.
OWN = """
int step(int x) { return x + 1; }
long timezone = 2;
int rival_function(void) { return 3; }
int rival_table[2] = {0, 4};
__thread int rival_local = 5;
static int six(void) { return 6; }
static int (*choose(void))(void) { return six; }
int rival_chosen(void) __attribute__((ifunc("choose")));
int (*volatile pointer)(void) = rival_function;
int *const volatile element = &rival_table[1];
static int early;
__attribute__((constructor)) static void start(void) { early = step(3) + rival_function(); }
"""
DIGITS = ["step(0)", "timezone", "pointer()", "*element", "rival_local", "rival_chosen()", "early"]
SUM = " + ".join(f"{10 ** (6 - i)} * {digit}" for i, digit in enumerate(DIGITS))


@pytest.fixture(scope="module", autouse=True)
def rival(tmp_path_factory, compile_plugin):
    source = tmp_path_factory.mktemp("rival") / "rival.c"
    source.write_text(RIVAL)
    return ctypes.CDLL(compile_plugin(source), os.RTLD_GLOBAL)


@pytest.mark.parametrize(
    "command",
    [
        "cc",
        "cc -O2 -fno-plt -Wl,-z,now,-z,relro",
        "cc -O2 -Wl,-z,lazy,-z,norelro,--hash-style=sysv,-z,nocombreloc -s",
        "cc -O2 -flto -fuse-ld=gold",
        "cc -Wl,-z,pack-relative-relocs,-z,noseparate-code,--default-symver",
        "clang -fuse-ld=lld",
    ],
)
@pytest.mark.parametrize("reload", [False, True])
def test_functions_and_data_with_any_flags(build, get, rival, command, reload):
    compiler, *flags = command.split()
    if "lld" in command and not shutil.which("ld.lld"):
        pytest.skip("lld is not installed")
    plugin = build.plugin("a.so", OWN, SUM, *flags, compiler=compiler)
    assert get(plugin, ophost.Host(reload=reload)) == 1234567
    assert rival.rival_function() == -1


@x86_only
def test_code_that_is_not_position_independent(build, get):
    flags = ["-fno-pic", "-mcmodel=large", "-Wl,-z,notext"]
    assert get(build.plugin("a.so", "long timezone = 2;", "timezone", *flags)) == 2


def test_relocated_memory_is_read_only_again(build, get):
    def protections(name):
        plugin = build.plugin(
            f"{name}.so", f"int {name}(void) {{ return 1; }}", f"{name}()", *flags
        )
        assert get(plugin) == 1
        with open("/proc/self/maps") as maps:
            return [line.split()[1] for line in maps if str(plugin) in line]

    flags = ["-Wl,-z,now,-z,relro"]
    assert protections("step") == protections("unrivalled")


def test_those_of_a_private_library_win_too(build, get):
    callback = "int advance(void); int call_back(void) { return advance(); }"
    build.library("libown.so", f"{OWN} {callback} int sum(void) {{ return {SUM}; }}")
    declared = "int sum(void), call_back(void), step(int); int advance(void) { return 8; }"
    expression = "100 * sum() + 10 * call_back() + step(8)"
    plugin = build.plugin("a.so", declared, expression, "-lown", "-Wl,-rpath,$ORIGIN")
    assert get(plugin) == 123456789


def test_a_private_library_keeps_the_libc_function_that_it_was_linked_to(build, get):
    build.library("libpid.so", "#include <unistd.h>\nint pid(void) { return getpid(); }")
    own = "int pid(void); int getpid(void) { return 1; }"
    plugin = build.plugin("a.so", own, "10L * pid() + getpid()", "-lpid", "-Wl,-rpath,$ORIGIN")
    assert get(plugin) == 10 * os.getpid() + 1


def test_a_thread_local_that_cannot_be_bound_is_refused_by_name(build, get):
    source = "__thread int rival_local = 5;"
    plugin = build.plugin("a.so", source, "rival_local", "-ftls-model=initial-exec")
    with pytest.raises(ophost.Error, match="thread-local variable rival_local"):
        get(plugin)


STATICS = """
template <int> struct Holder { static int value; };
template <int n> int Holder<n>::value = NUMBER;
inline int &counter() { static int count = NUMBER; return count; }
inline thread_local int local = NUMBER;
struct Shape { virtual int sides() { return NUMBER; } };
static Shape shape;
Shape *volatile any = &shape;
"""


def test_cpp_plugins_and_generations_do_not_share_statics(build, get):
    host = ophost.Host(reload=True)
    expression = "1000 * Holder<0>::value + 100 * counter() + 10 * local + any->sides()"
    for number, domain in (1, "one"), (2, "two"), (3, "one"):
        flags = ["-std=c++17", f"-DNUMBER={number}"]
        path = build.plugin(
            f"{domain}.so", STATICS, expression, *flags, domain=domain, compiler="g++"
        )
        if number < 3:
            assert get(path, host) == 1111 * number
    with pytest.warns(UserWarning, match="STB_GNU_UNIQUE"):
        assert get(path, host) == 3333


def test_cpp_statics_are_shared_with_a_library_that_two_plugins_use(build, get):
    inline = "inline int &total() { static int count; return count; }"
    build.library("libtotal.so", inline + "int add() { return ++total(); }", compiler="g++")
    flags = ["-ltotal", "-Wl,-rpath,$ORIGIN"]
    for count, name in enumerate(["one.so", "two.so"], 1):
        plugin = build.plugin(
            name, inline + "int add();", "(add(), total())", *flags, compiler="g++"
        )
        assert get(plugin) == count


def test_a_static_cpp_runtime_works_beside_the_process_s(build, get):
    ctypes.CDLL("libstdc++.so.6", os.RTLD_GLOBAL)
    source = """
    #include <sstream>
    static long parse() {
        std::stringstream text;
        text << 41.5 * 2;
        try { return std::stol("none"); }
        catch (const std::exception &) { return std::stol(text.str()); }
    }"""
    assert get(build.plugin("a.so", source, "parse()", "-static-libstdc++", compiler="g++")) == 83


def test_the_allocator_stays_the_process_s(build, get):
    source = """
    #include <stdlib.h>
    #include <string.h>
    static int calls;
    void *malloc(size_t bytes) { calls++; return NULL; }
    void free(void *memory) { calls++; }
    int step(void) { free(strdup("libc's")); free(malloc(1)); return 7; }"""
    assert get(build.plugin("a.so", source, "(step() == 7) + calls", "-fno-builtin")) == 1


def test_what_a_plugin_does_not_define_can_be_interposed(build, prefix):
    preload = build.library("libpreload.so", "int getppid(void) { return 40; }")
    own = "#include <unistd.h>\nint step(void) { return 2; }"
    # Nor does a path to the system's libraries make them the plugin's own.
    libc = subprocess.check_output(["cc", "-print-file-name=libc.so.6"], text=True)
    rpath = f"-Wl,-rpath,{os.path.dirname(os.path.realpath(libc.strip()))}"
    plugin = build.plugin("a.so", own, "getppid() + step()", rpath)
    model = build.folder / "model.onnxtxt"
    model.write_text('<ir_version: 10, opset_import: ["a": 1]> g (int64 x) => (y) { y = a.Get(x) }')
    command = [prefix / "bin/ophost", "run", model, "-p", plugin, "-i", "x=0"]
    output = subprocess.check_output(command, env={**os.environ, "LD_PRELOAD": str(preload)})
    assert output.split()[-1] == b"42"
