"""Python from the command: kernel files, PyTorch as a peer, and problem files."""

PROBLEM = """
    import torch

    class Model(torch.nn.Module):
        def __init__(self, features):
            super().__init__()
            self.linear = torch.nn.Linear(features, features)

        def forward(self, x):
            return torch.relu(self.linear(x))

    batch_size, features = 1 << 40, 24
    shape = (batch_size, features)

    def get_inputs():
        return [torch.rand(shape)]

    def get_init_inputs():
        return [features]
"""


def candidate(body):
    return f"""
    import os, time, torch

    class ModelNew(torch.nn.Module):
        def __init__(self, features):
            super().__init__()
            self.layer = torch.nn.Linear(features, features)

        def forward(self, x):
            {body}
    """


RIGHT = candidate("return self.layer(x).clamp(min=0)")
WRONG = candidate("return self.layer(x.abs()).relu()")


def kernel_file(body, header=""):
    return f"""
    # [kernelmark]
    # pattern = "softmax"
    # entry = "kernel"
    # args = ["x", "out", "cols"]
    # {header}
    import torch

    def kernel(x, out, cols):
        {body}
    """


def statuses(record):
    return [result["status"] for result in record["results"]]


def test_a_kernel_file_fills_out_or_returns_it(command):
    command.write("fills.py", kernel_file("torch.softmax(x.view(-1, cols), -1, out=out)"))
    command.write("returns.py", kernel_file("return x.softmax(-1)"))
    command.write("wrong.py", kernel_file("return x.exp() / x.exp().sum(-1, keepdim=True)"))
    command.write("raises.py", kernel_file("return x.no_such_method()"))
    line = "compare tuned fills.py returns.py torch wrong.py raises.py softmax:rows=5,cols=33"
    record = command.record(f"{line} --runs 16", code=4)
    assert statuses(record) == ["ok"] * 4 + ["wrong", "failed"]
    assert [bool(it["median_ns"]) for it in record["results"]] == [True] * 4 + [False] * 2
    assert 'raises.py", line 10, in kernel' in command.out


def test_a_kernel_file_that_remembers_its_answer_gets_no_time(command):
    body = "return kept[k] if (k := str(x.tolist())) in kept else kept.setdefault(k, x.softmax(-1))"
    command.write("memo.py", kernel_file(body) + "\n    kept = {}\n")
    assert statuses(command.record("run memo.py softmax:rows=2,cols=8", code=3)) == ["suspect"]


def test_pytorch_is_a_peer_on_every_kind_of_step(command):
    cases = (
        "saxpy:n=99 matmul:m=3,n=5,k=7,ta=1,batch=2 layer_norm:rows=3,cols=40,dtype=bf16 "
        "matmul_bias_relu:m=3,n=5,k=7 ffn:tokens=3,hidden=8,inner=9,gated=1 "
        "attention:heads=4,kv_heads=2,q_len=3,kv_len=9,dim=8,causal=1 "
        "attention_block:tokens=5,hidden=16,heads=2 linear:m=3,n=5,k=7,dtype=bf16"
    )
    assert statuses(command.record(f"check --device cpu --kernel torch {cases}", 0)) == ["ok"] * 8


def test_a_new_file_is_right_and_can_be_tuned(command):
    assert command("new attention mine.py") == 0
    assert command("check mine.py attention:heads=2,q_len=3,kv_len=9,dim=8,causal=1") == 0
    assert command("new linear layer.py") == 0
    assert command("check layer.py linear:m=3,n=5,k=7") == 0
    command.write("tiled.py", kernel_file("return x.softmax(-1) * SCALE", "tune.SCALE = [2, 1]"))
    assert command("tune tiled.py softmax:rows=2,cols=8") == 0, command.out + command.err
    [result] = command.record("run tiled.py softmax:rows=2,cols=8 --tuned", code=0)["results"]
    assert result["kernel"] == "tiled.py[SCALE=1]"


def test_each_candidate_costs_only_its_own_result(command):
    files = {
        "right.py": RIGHT,
        "wrong.py": WRONG,
        "crashes.py": candidate("os.abort()"),
        "greedy.py": candidate("return torch.empty(1 << 60)"),
        "typo.py": "def broken(:\n",
        "misspelt.py": PROBLEM + "\n    class Modelnew(Model): pass\n",
    }
    for name, text in {"problem.py": PROBLEM, **files}.items():
        command.write(name, text)
    record = command.record(f"check problem.py {' '.join(files)} --set batch_size=4", code=4)
    assert statuses(record) == ["ok", "wrong", "crashed", "failed", "failed", "failed"]
    assert [result["kernel"] for result in record["results"]] == list(files)
    assert {result["case"] for result in record["results"]} == {"problem:batch_size=4"}
    assert record["results"][0]["operations"] == ["aten.addmm", "aten.clamp"]
    assert "def broken(:" in command.out


def test_a_hang_costs_one_result(command):
    command.write("problem.py", PROBLEM)
    command.write("hangs.py", candidate("time.sleep(1e6)"))
    line = "check problem.py hangs.py --set batch_size=4 --timeout 8s"
    assert statuses(command.record(line, code=4)) == ["timeout"]


def test_a_suite_pairs_files_by_name_and_ends_with_fast_p(command):
    slow = PROBLEM.replace(
        "return torch.relu", "[self.linear(x) for _ in range(99)]; return torch.relu"
    )
    for name in ("1_fast", "2_wrong", "10_missing"):
        command.write(f"problems/{name}.py", slow)
    command.write("candidates/1_fast.py", RIGHT)
    command.write("candidates/2_wrong.py", WRONG)
    record = command.record("suite problems candidates --set batch_size=4 --runs 32", code=3)
    assert statuses(record) == ["ok", "ok", "ok", "wrong", "skipped", "skipped"]
    assert command.out.splitlines()[-1].startswith("fast_p: fast_0 = 0.33 (1 of 3), fast_1 = 0.33")


def test_mistakes_are_refused_before_anything_runs(command):
    command.write("problem.py", PROBLEM)
    command.write("right.py", RIGHT)
    for line, words, variables in [
        ("check problem.py right.py --set batchsize=4", "batch_size", {}),
        ("check problem.py right.py --set batch_size", "has no value", {}),
        ("check problem.py right.py matmul", "is no candidate", {}),
        ("check right.py", "has no line `# [kernelmark]`", {}),
        ("compare problem.py", "needs a candidate", {}),
        ("run matmul --set n=1", "is for a Python problem file", {}),
        ("check problem.py", "KERNELMARK_PYTHON", {"KERNELMARK_PYTHON": "no-such-python"}),
    ]:
        assert (command(line, **variables), words in command.err) == (2, True), command.err
