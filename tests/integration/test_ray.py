"""Maps on a real Ray cluster. Its near node shares the driver's disk, and its far one does not."""

import json
import os
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from integration.ray_lab.lab import Cluster, Lab, wait_until

import maponce
from maponce._store.contents import data_files
from maponce._store.layout import Cache
from maponce._store.step import all_steps

pytest.importorskip("ray")

both_paths = pytest.mark.parametrize("on", ["near", "far"])


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster(head_cpus=2)
    try:
        cluster.add_node("far", far=cluster.is_isolated, num_cpus=0, num_gpus=2)
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def lab(cluster):
    lab = Lab(cluster)
    yield lab
    lab.close()


@pytest.fixture
def far_lab(lab):
    if not lab.cluster.is_isolated:
        pytest.skip("hiding the driver's disk needs mount namespaces")
    return lab


def committed_rows(lab):
    runs = [run for step in all_steps(Cache(lab.cache)) for run in step.runs()]
    parts = [file for run in runs for file in data_files(run) if file.checksum is None]
    return {int(row) for part in parts for filed in part.pieces for row in filed.rows}


# The same result


@both_paths
def test_rows_and_cache_entries_are_those_of_a_local_run(lab, on):
    lab.write("words.py", "def shout(text): return text.upper()")
    script = """
        from words import shout
        def pairs(batch):
            return {"n": batch["n"] * 2, "loud": [shout(text) for text in batch["text"]] * 2}
        def pipeline(**how):
            ds = numbers(3000).shuffle(seed=1)
            ds = ds.add_column("kept", [str(n) * 500 for n in range(3000)])
            ds = ds.map(lambda row, i: {"text": row["text"] + row["kept"][:i % 3]} if i % 7 else {},
                        with_indices=True, **how)
            ds = ds.map(pairs, batched=True, batch_size=64, remove_columns=["text", "kept"], **how)
            ds = ds.filter(lambda row: row["n"] % 3 == 0, **how)
            report([ds._fingerprint, ds.features.to_dict(), ds[:], ds.cache_files])
    """
    (on_ray,) = lab.run(script + "\n        pipeline(executor=RAY)", on)
    hits = "\n        pipeline(); pipeline(executor=RAY); report('ray' in sys.modules)"
    assert lab.run(script + hits) == [on_ray, on_ray, False]
    (cold,) = lab.run(script + "\n        pipeline()", MAPONCE_CACHE_DIR=str(lab.folder / "cold"))
    assert cold[:3] == on_ray[:3]
    assert len(cold[2]["n"]) == 2000
    assert not lab.far_folder.exists()


def test_adopted_rows_need_no_ray_and_rows_from_a_far_node_are_adopted(lab):
    script = """
        def square(row):
            note_call(row["n"])
            return {"square": row["n"] ** 2}
        ds = numbers(50)
        """
    lab.run(script + "ds.map(square, executor=RAY)", "far")
    wider = "ds.add_column('new', [0] * 50).map(square, executor=RAY)"
    result = lab.run(script + f"report([{wider}[49]['square'], 'ray' in sys.modules])")
    assert len(lab.calls()) == 50
    assert result == [[49**2, False]]


def test_tiktoken_and_spacy_reach_a_node_that_has_neither_their_files_nor_the_script(lab):
    hub = pytest.importorskip("huggingface_hub")
    for name in ("merges.txt", "vocab.json"):
        shutil.copy(hub.hf_hub_download("openai-community/gpt2", name), lab.folder)
    on_ray, local = lab.run(
        r"""
        import spacy, tiktoken, tiktoken.load
        from spacy.language import Language
        ranks = tiktoken.load.data_gym_to_mergeable_bpe_ranks("merges.txt", "vocab.json")
        encoding = tiktoken.Encoding("gpt2-local", pat_str=r" ?\p{L}+| ?\p{N}+|\s+|.",
                                     mergeable_ranks=ranks, special_tokens={})
        @Language.component("count")
        def count(doc):
            doc.user_data["count"] = len(doc)
            return doc
        nlp = spacy.load("en_core_web_sm")
        nlp.add_pipe("count")
        def annotate(batch):
            docs = list(nlp.pipe(batch["text"]))
            return {"ids": encoding.encode_batch(batch["text"]),
                    "count": [doc.user_data["count"] for doc in docs],
                    "places": [[e.text for e in doc.ents if e.label_ == "GPE"] for doc in docs]}
        texts = [f"Hello world from Paris, {n}" for n in range(40)]
        ds = maponce.Dataset.from_dict({"text": texts})
        for how in ({"executor": ONE_FAR}, {"load_from_cache_file": False}):
            mapped = ds.map(annotate, batched=True, batch_size=8, **how)
            report([mapped._fingerprint, mapped[:]])
        """,
        TIKTOKEN_CACHE_DIR="",
    )
    assert on_ray == local
    assert local[1]["ids"][0][:2] == [15496, 995]
    assert local[1]["places"][0] == ["Paris"]
    assert "Warning" not in lab.stderr


def test_each_worker_has_a_rank_a_gpu_and_random_numbers_of_its_own(lab):
    (rows,) = lab.run(
        """
        import random
        @maponce.transform(ignore=[SHARED, "CUDA_VISIBLE_DEVICES"])
        def meet(row, rank):
            open(os.path.join(SHARED, f"rank{rank}"), "w").close()
            if not all(os.path.exists(os.path.join(SHARED, f"rank{r}")) for r in (0, 1)):
                time.sleep(0.1)
            return {"worker": f"{rank} {os.environ['CUDA_VISIBLE_DEVICES']}", "x": random.random()}
        report(numbers(1000).map(meet, with_rank=True, executor=RAY)[:])
        """,
        "far",
    )
    assert set(rows["worker"]) in ({"0 0", "1 1"}, {"0 1", "1 0"})
    assert len(set(rows["x"])) == 1000


def test_an_async_function_with_state_is_a_hit_only_for_as_many_workers(lab):
    is_new, hits = lab.run(
        """
        import asyncio, dataclasses
        seen = set()
        async def mark(row):
            is_new = row["n"] % 10 not in seen
            seen.add(row["n"] % 10)
            await asyncio.sleep(0.01)
            return {"is_new": is_new}
        ds, two = numbers(500), dataclasses.replace(ONE_FAR, num_workers=2)
        report(ds.map(mark, executor=ONE_FAR)["is_new"][:])
        report([ds.explain(mark, executor=executor).hit for executor in (ONE_FAR, two)])
        """
    )
    assert is_new == [n < 10 for n in range(500)]
    assert hits == [True, False]
    assert "StatefulWarning" in lab.stderr


def test_large_input_and_output_do_not_pass_through_the_driver(far_lab):
    growth, total = far_lab.run(
        """
        import tracemalloc, pyarrow as pa, ray
        ray.init()
        ds = numbers(400).map(lambda row: {"blob": bytes([row["n"] % 256]) * 500_000})
        pool = pa.proxy_memory_pool(pa.default_memory_pool())
        pa.set_memory_pool(pool)
        tracemalloc.start()
        out = ds.map(lambda row: {"twice": row["blob"] * 2}, executor=RAY)
        report(tracemalloc.get_traced_memory()[1] + pool.max_memory())
        report(sum(row["twice"] == bytes([row["n"] % 256]) * 1_000_000 for row in out))
        os._exit(0)  # before the pool, which Arrow still uses, is freed
        """,
        "far",
    )
    assert total == 400
    assert growth < 20e6  # of 200 MB in and 400 MB out, each more than a node's object store


# Nodes with other files


def test_a_cache_path_and_an_input_that_exist_on_the_node_but_are_another_disk(far_lab):
    far_lab.run("maponce.Dataset.from_dict({'n': [1, 2, 3]}).save_to_disk('saved'); numbers(1)")
    shutil.copytree(far_lab.folder, far_lab.far_folder)
    before = sorted(far_lab.far_folder.rglob("*"))
    script = """
        maponce.Dataset.from_dict({'n': [4, 5, 6]}).save_to_disk('saved')
        report(maponce.load_from_disk('saved').map(lambda r: {'n': -r['n']}, executor=ONE_FAR)[:])
    """
    assert far_lab.run(script, "far") == [{"n": [-4, -5, -6]}]
    assert sorted(far_lab.far_folder.rglob("*")) == before


def test_a_file_that_the_function_reads_must_be_the_drivers_or_an_equal_copy(far_lab):
    far_lab.write("same.txt", "one", far="one")
    far_lab.write("other.txt", "new", far="old")
    far_lab.write("only_here", "here")
    far_lab.write("only_there.txt", far="there")
    same, is_hit, differs, absent, looked_for, extra, local = far_lab.run(
        """
        def read(row):
            with open(row["stem"] + row["end"]) as file:
                return {"text": file.read()}
        def naming(stem, end=".txt"):
            return maponce.Dataset.from_dict({"stem": [stem], "end": [end]})
        report(naming("same").map(read, executor=ONE_FAR)[0]["text"])
        report(naming("same").explain(read).hit)
        report(failure(lambda: naming("other").map(read, executor=ONE_FAR)))
        report(failure(lambda: naming("only_here", "").map(read, executor=ONE_FAR)))
        look = lambda row: {"found": os.path.exists("only_here")}
        report(failure(lambda: naming("").map(look, executor=ONE_FAR)))
        report(failure(lambda: naming("only_there").map(read, executor=ONE_FAR)))
        report([naming("other").map(read)[0]["text"], naming("").map(look)[0]["found"]])
        """
    )
    assert (same, is_hit) == ("one", True)
    assert differs.startswith("WorkerError: other.txt differs between the driver and node")
    assert absent.startswith("FileNotFoundError")
    assert "does not share the driver's files" in absent
    assert looked_for.startswith("WorkerError: only_here is on the driver but not on node")
    assert "only_there.txt is on node" in extra
    assert local == ["new", True]


def test_a_file_that_a_cell_names_for_native_code_must_not_differ(far_lab):
    far_lab.write("same.txt", "one", far="one")
    far_lab.write("other.txt", "new", far="old")
    far_lab.write("only_there.txt", far="there")
    texts, is_hit, differs = far_lab.run(
        """
        import pyarrow.fs
        def read(row):
            file = pyarrow.fs.LocalFileSystem().open_input_file(os.path.abspath(row["path"]))
            return {"text": file.read().decode()}
        def naming(*stems):
            return maponce.Dataset.from_dict({"path": [f"{stem}.txt" for stem in stems]})
        report(naming("same", "only_there").map(read, executor=ONE_FAR)["text"][:])
        report(naming("same", "only_there").explain(read).hit)
        report(failure(lambda: naming("other").map(read, executor=ONE_FAR)))
        """
    )
    assert (texts, is_hit) == (["one", "there"], True)
    assert "other.txt differs between the driver and node" in differs


def test_linked_images_are_fetched_if_absent_and_refused_if_different(far_lab):
    image = pytest.importorskip("PIL.Image")
    far_lab.far_folder.mkdir()
    for name, width in {"absent": 1, "copy": 2, "other": 3}.items():
        image.new("L", (width, 1)).save(far_lab.folder / f"{name}.png")
    shutil.copy(far_lab.folder / "copy.png", far_lab.far_folder)
    image.new("L", (9, 1)).save(far_lab.far_folder / "other.png")
    widths, reused, differs, undecoded = far_lab.run(
        """
        def images(*names, decode=True):
            ds = maponce.Dataset.from_dict({"image": [os.path.abspath(f"{n}.png") for n in names]})
            return ds.cast_column("image", maponce.Image(decode=decode))
        width = lambda row: {"width": row["image"].width}
        report(images("absent", "copy").map(width, executor=ONE_FAR)["width"][:])
        report(images("absent", "copy", "other").explain(width).rows_reused)
        report(failure(lambda: images("other").map(width, executor=ONE_FAR)))
        found = lambda row: {"found": os.path.exists(row["image"]["path"])}
        report(failure(lambda: images("absent", decode=False).map(found, executor=ONE_FAR)))
        """
    )
    assert (widths, reused) == ([1, 2], 2)
    assert "other.png differs between the driver and node" in differs
    assert "absent.png is on the driver but not on node" in undecoded


def test_the_function_sees_the_drivers_environment_and_modules(far_lab):
    far_lab.write("helper.py", "VALUE = 'new'", far="VALUE = 'old'")
    (row,) = far_lab.run(
        """
        def look(row):
            import helper
            return {"set": os.environ["MODE"], "other": os.getenv(row["name"]), "v": helper.VALUE}
        report(maponce.Dataset.from_dict({"name": ["ONLY_ON_NODES"]}).map(look, executor=RAY)[0])
        """,
        "far",
        MODE="fast",
    )
    assert row == {"name": "ONLY_ON_NODES", "set": "fast", "other": None, "v": "new"}


def test_a_node_with_another_version_of_a_hashed_package_refuses(far_lab):
    far_lab.write("site-packages/stem.py", "def cut(x): return x", far="def cut(x): return 0")
    far_lab.write("site-packages/stem-1.0.dist-info/RECORD", "stem.py,,")
    far_lab.write("site-packages/stem-2.0.dist-info/RECORD", far="stem.py,,")
    (error,) = far_lab.run(
        """
        sys.path.append(os.path.abspath("site-packages"))
        import stem
        report(failure(lambda: numbers(5).map(lambda row: {"n": stem.cut(row["n"])}, executor=RAY)))
        """,
        "far",
    )
    assert error.startswith("WorkerError")
    assert "stem 2.0" in error
    assert "stem 1.0" in error


def test_a_node_with_another_maponce_refuses(far_lab):
    shutil.copytree(Path(maponce.__file__).parent, far_lab.folder / "maponce")
    far_lab.write("maponce/_version.py", "__version__ = '99.0'")
    (error,) = far_lab.run("report(failure(lambda: numbers(5).map(dawdle, executor=RAY)))", "far")
    assert f"has maponce {maponce.__version__}, but the driver has 99.0" in error


# Failures


def test_an_exception_keeps_its_class_traceback_and_row_and_finished_rows_are_kept(lab):
    code, notes, trace, reused = lab.run(
        """
        import traceback
        class BadRow(Exception):
            def __init__(self, code, *, why):
                super().__init__(why)
                self.code = code
        def picky(row):
            if row["n"] == 70:
                raise BadRow(7, why="seventy")
            return {"m": row["n"]}
        ds = numbers(100)
        try:
            ds.map(picky, executor=ONE_FAR)
        except BadRow as error:
            report(error.code), report(error.__notes__)
            report("".join(traceback.format_exception(error)))
        report(ds.explain(picky).rows_reused)
        """
    )
    assert (code, reused) == (7, 70)
    assert "while running picky on row 70" in notes
    assert "in picky" in trace
    assert "RayTaskError" not in trace


def test_a_row_that_kills_its_worker_is_named(lab):
    (error,) = lab.run(
        """
        crash = lambda row: os._exit(3) if row["n"] == 1 else {"m": 0}
        report(failure(lambda: numbers(2).map(crash, executor=RAY)))
        """
    )
    assert error.startswith("WorkerError: a worker was lost")
    assert "on row 1 " in error


@both_paths
def test_failures_of_every_kind_are_set_aside_and_only_they_are_tried_again(lab, on):
    script = """
        import ctypes
        @maponce.transform(ignore=[SHARED])
        def ask(row):
            note_call(row["n"])
            trouble = row["n"] if not os.path.exists(os.path.join(SHARED, "hurry")) else None
            if trouble == 1:
                raise PermissionError("bad key " + os.environ["SHOP_API_KEY"])
            if trouble == 3:
                time.sleep(600)
            if trouble == 5 and RAY is NEAR:
                ctypes.PyDLL(None).sleep(600)  # holds the GIL
            return {"m": row["n"]}
        ds = numbers(8).map(ask, executor=RAY, on_error="skip", timeout=2, max_concurrency=2)
        report(ds["m"][:]), report(ds.failures()["error"][:]), report(ds.failures()["message"][:1])
        """
    lost = [1, 3, 5] if on == "near" else [1, 3]
    assert lab.run(script, on, SHOP_API_KEY="sk-0123456789") == [
        [n for n in range(8) if n not in lost],
        ["PermissionError"] + ["TimeoutError"] * (len(lost) - 1),
        ["bad key ***"],
    ]
    before = len(lab.calls())
    (lab.shared / "hurry").touch()
    assert lab.run(script, on, SHOP_API_KEY="sk-9876543210") == [list(range(8)), [], []]
    assert sorted(call.row for call in lab.calls()[before:]) == lost


def test_sigterm_to_the_driver_keeps_the_rows_of_a_worker_that_is_in_a_long_call(lab):
    script = """
        @maponce.transform(ignore=[SHARED])
        def ask(row):
            note_call(row["n"])
            time.sleep(600 if row["n"] == 5 else 0)
            return {"m": row["n"]}
        """
    driver = lab.start(script + "numbers(9).map(ask, executor=ONE_FAR)")
    wait_until(lambda: len(lab.calls()) == 6)
    driver.terminate()
    assert driver.wait(60) != 0
    assert lab.run(script + "report(numbers(9).partial(ask)['m'][:])") == [[0, 1, 2, 3, 4]]


def test_a_worker_that_is_slow_to_start_holds_nothing_up(lab):
    (rows,) = lab.run(
        """
        def load():
            try:
                os.mkdir(os.path.join(SHARED, "first"))
            except FileExistsError:
                time.sleep(3600)
            return Model()
        class Model:
            def __call__(self, row):
                return {"m": row["n"] + 1}
        maponce.register(Model, identity=lambda model: 1, reduce=lambda model: (load, ()))
        report(numbers(100).map(Model(), executor=RAY)["m"][:])
        """
    )
    assert rows == list(range(1, 101))


SQUARES = "report(numbers(4000).map(dawdle, {})['square'][:])"


def test_a_node_that_joins_is_used_and_its_loss_costs_only_uncommitted_rows(far_lab):
    lab, here = far_lab, os.stat("/proc/self/ns/mnt").st_ino
    driver = lab.start(SQUARES.format("executor='ray'"))
    wait_until(lab.calls)
    lab.cluster.add_node("passing", far=True, num_cpus=1)
    try:
        wait_until(lambda: committed_rows(lab) & {c.row for c in lab.calls() if c.place != here})
        safe = committed_rows(lab)
    finally:
        lab.cluster.remove_node("passing")
    (lab.shared / "hurry").touch()
    assert lab.finish(driver) == [[n**2 for n in range(4000)]]
    repeated = {row for row, count in Counter(c.row for c in lab.calls()).items() if count > 1}
    assert not repeated & safe
    assert repeated <= {call.row for call in lab.calls() if call.place != here}


def test_the_gateway_is_restarted_when_it_is_killed(far_lab):
    driver = far_lab.start(SQUARES.format("executor=ONE_FAR"))
    wait_until(lambda: committed_rows(far_lab))
    os.kill(far_lab.cluster.actor_pid("GatewayActor"), signal.SIGKILL)
    (far_lab.shared / "hurry").touch()
    assert far_lab.finish(driver) == [[n**2 for n in range(4000)]]
    assert len(far_lab.calls()) == 4000


def test_a_killed_driver_resumes_on_the_other_executor(lab):
    safe = {}  # each committed row, with the number of calls that had been made by then
    for how in ("executor=RAY", "num_proc=2"):
        driver = lab.start(SQUARES.format(how), "far")
        wait_until(lambda: committed_rows(lab) - safe.keys())
        rows = committed_rows(lab)
        driver.send_signal(signal.SIGKILL)
        driver.wait()
        safe.update(dict.fromkeys(rows - safe.keys(), len(lab.calls())))
    (lab.shared / "hurry").touch()
    assert lab.run(SQUARES.format(""), MAPONCE_EXECUTOR="ray") == [[n**2 for n in range(4000)]]
    calls = lab.calls()
    assert not [call for at, call in enumerate(calls) if at >= safe.get(call.row, len(calls))]


def test_ctrl_c_keeps_the_rows_and_frees_the_cluster(lab):
    driver = lab.start(
        """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        import ray
        ds = numbers(4000)
        try:
            ds.map(dawdle, executor=RAY)
        except KeyboardInterrupt:
            report(ds.explain(dawdle).rows_reused)
        while ray.available_resources().get("CPU") != 2:
            time.sleep(0.1)
        """
    )
    wait_until(lambda: len(lab.calls()) > 20)
    driver.send_signal(signal.SIGINT)
    (kept,) = lab.finish(driver)
    assert kept >= 20


# Sessions and resources


def test_resources_that_no_node_has_are_reported_at_once_and_then_refused(lab):
    (error,) = lab.run(
        """
        greedy = maponce.RayExecutor(num_gpus=3, node_timeout=1)
        report(failure(lambda: numbers(5).map(dawdle, executor=greedy)))
        """
    )
    assert "Waiting up to 1 s" in lab.stderr
    assert "needs 1 CPU and 3 GPU: the most on one node is 2 CPU and 2 GPU" in error


def test_a_map_asks_only_for_workers_that_fit_and_have_rows_to_do(lab):
    assert lab.run(
        """
        import ray
        ray.init()
        def workers_for(rows, executor):
            def count():
                actors = ray._private.state.actors().values()
                return sum(actor["ActorClassName"] == "Actor" for actor in actors)
            before = count()
            numbers(rows).map(dawdle, executor=executor, load_from_cache_file=False)
            return count() - before
        other_job = ray.util.placement_group([{"CPU": 1}])
        other_job.wait(60)
        while ray.available_resources().get("CPU") != 1:
            time.sleep(0.1)
        report(workers_for(50, NEAR))
        report(workers_for(1, maponce.RayExecutor(num_workers=8)))
        """
    ) == [1, 1]


def test_without_a_cluster_one_is_started_on_this_machine(lab):
    rows, error, kept_handler = lab.run(
        """
        import signal
        handler = lambda *_: None
        signal.signal(signal.SIGTERM, handler)
        report(numbers(5).map(lambda row: {"n": -row["n"]}, executor="ray")["n"][:])
        greedy = maponce.RayExecutor(num_cpus=10_000)
        report(failure(lambda: numbers(5).map(dawdle, executor=greedy)))
        report(signal.getsignal(signal.SIGTERM) is handler)
        """,
        RAY_ADDRESS="",
        RAY_TMPDIR=str(lab.shared),
    )
    assert rows == [0, -1, -2, -3, -4]
    assert "no Ray node can hold" in error
    assert kept_handler


def test_the_cluster_is_on_loopback_only(far_lab):
    (addresses,) = far_lab.run(
        "import ray; ray.init(); report([node['NodeManagerAddress'] for node in ray.nodes()])"
    )
    assert set(addresses) == {"127.0.0.1"}

    def ask(*command):
        return subprocess.check_output([*far_lab.cluster.enter, *command], text=True)

    assert [link["ifname"] for link in json.loads(ask("ip", "-json", "link"))] == ["lo"]
    listening = [line.split()[3] for line in ask("ss", "-Hltn").splitlines()]
    assert listening
    assert [address for address in listening if "127.0.0.1" not in address] == []


@pytest.mark.parametrize(
    "options", [{"num_workers": 0}, {"num_cpus": -1}, {"num_gpus": "1"}, {"num_cpus": 0}]
)
def test_senseless_resources_are_refused(options):
    with pytest.raises(ValueError, match="num_"):
        maponce.RayExecutor(**options)


def test_a_client_reaches_a_node_with_its_key_and_another_key_is_a_hit(lab):
    lab.write("echo_server.py", (Path(__file__).parents[1] / "echo_server.py").read_text())
    script = """
        import echo_server, openai
        def answers(url, key):
            client = openai.OpenAI(base_url=url, api_key=key)
            def ask(row):
                reply = client.chat.completions.create(model=str(row["n"]), messages=[])
                sent = client.auth_headers["Authorization"][-1]
                return {"said": reply.choices[0].message.content, "sent": sent}
            ask({"n": 0})
            made = numbers(2).map(ask, executor=RAY)
            report([made["said"][:], made["sent"][:]])
        with echo_server.running() as url:
            answers(url, "k3y-abcdefgh-1")
            answers(url, "k3y-abcdefgh-2")
    """
    said = [f"/chat/completions {n} None" for n in range(2)]
    assert lab.run(script, "far") == [[said, ["1", "1"]]] * 2
    assert "Warning" not in lab.stderr
