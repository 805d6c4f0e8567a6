import json

import pytest

from opscope import Error
from opscope.planner import estimate


@pytest.mark.parametrize(
    ("preset", "total", "active"),
    [
        ("gpt2", 124_439_808, 124_439_808),
        ("llama-2-7b", 6_738_415_616, 6_738_415_616),
        ("llama-3.1-8b", 8_030_261_248, 8_030_261_248),
        ("llama-3.1-70b", 70_553_706_496, 70_553_706_496),
        ("Llama-3.1-405B", 405_853_388_800, 405_853_388_800),
        ("llama-3.2-1b", 1_235_814_400, 1_235_814_400),
        ("llama-3.2-3b", 3_212_749_824, 3_212_749_824),
        ("mixtral-8x22b", 140_620_634_112, 39_152_031_744),
        ("mixtral-8x7b", 46_702_792_704, 12_879_925_248),
        ("qwen3-30b-a3b", 30_532_122_624, 3_353_032_704),
        ("qwen3-235b-a22b", 235_093_634_560, 22_190_763_520),
        ("deepseek-v3", 671_026_404_352, 37_552_282_624),
    ],
)
def test_presets_have_the_published_parameter_counts(preset, total, active):
    result = estimate(preset)
    assert (result.parameters, result.active_parameters) == (total, active)


def test_a_megatron_script_is_read_with_its_variables(samples):
    result = estimate(samples / "pretrain.sh")
    assert result.parameters == 8_030_261_248
    expected = {"gpus": 16, "tp": 2, "pp": 2, "vpp": 2, "dp": 4, "micro_batches": 32, "sp": True, "zero": 1}
    assert result.settings.items() >= (expected | {"recompute_layers": 2, "stage_layers": [7, 9, 9, 7]}).items()


def test_a_torchtitan_job_is_read(samples):
    expected = {"gpus": 32, "dp": 16, "shard": 8, "zero": 3, "micro_batch": 2, "global_batch": 32, "precision": "fp8"}
    expected |= {"compile": True, "fused_loss": False, "recompute": "selective", "framework": "torchtitan-0.2"}
    assert estimate(samples / "job.toml").settings.items() >= expected.items()


def test_a_mindformers_job_is_read(samples):
    result = estimate(samples / "mindformers.yaml")
    assert result.parameters == 6_738_415_616
    assert result.to_dict()["budget"] == 56 * 2**30
    expected = {"gpus": 32, "global_batch": 64, "precision": "fp16", "stage_layers": [7, 9, 9, 7]}
    assert result.settings.items() >= (expected | {"stage_full": [3, 1, 0, 0], "stage_selective": [2, 3, 2, 0]}).items()


def test_hyper_parallel_files_are_read(samples, tmp_path):
    (tmp_path / "config.json").write_text((samples / "config.json").read_text())
    (tmp_path / "train.yaml").write_text(
        "model: {weights_path: .}\ndata: {max_seq_len: 512}\n"
        "train: {global_batch_size: 16, accelerator: {dp_replicate: 2, dp_shard: 4, expert_parallel_degree: 4}}"
    )
    result = estimate(tmp_path / "train.yaml")
    assert result.parameters == estimate(tmp_path).parameters
    assert result.settings.items() >= {"gpus": 8, "zero": 3, "shard": 4, "ep": 4, "seq": 512}.items()


def test_a_setting_replaces_what_followed_from_it_in_the_file(samples):
    settings = estimate(samples / "mindformers.yaml", gpus=64, pp=2, recompute="full").settings
    assert (settings["dp"], settings["recompute"]) == (16, "full")
    assert "stage_full" not in settings


@pytest.mark.parametrize("name", ["config.json", "pretrain.sh", "job.toml", "mindformers.yaml"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_read_the_same_as_windows_saves_them(samples, tmp_path, name, encoding):
    (tmp_path / name).write_text((samples / name).read_text(), encoding=encoding, newline="\r\n")
    saved, plain = estimate(tmp_path / name), estimate(samples / name)
    assert (saved.settings, saved.step_time) == (plain.settings, plain.step_time)


@pytest.mark.parametrize("name", ["config.json", "pretrain.sh", "job.toml", "mindformers.yaml", "recipe.py"])
@pytest.mark.parametrize(
    "paste", [lambda text: text.replace(" ", "\xa0").replace("\n", "\u200b\n"), lambda text: f"```text\n{text}```\n"]
)
def test_files_read_the_same_as_they_are_pasted_from_a_page(samples, tmp_path, name, paste):
    (tmp_path / name).write_text(paste((samples / name).read_text()))
    pasted, plain = estimate(tmp_path / name), estimate(samples / name)
    assert (pasted.settings, pasted.step_time) == (plain.settings, plain.step_time)


def test_memory_is_binary_however_it_is_written():
    budgets = {estimate("gpt2", memory=text).to_dict()["budget"] for text in ("80GB", "80 GiB", "80g", "81920 MB")}
    assert budgets == {80 * 2**30}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("config.json", "num_key_value_heads", "num_key_value_head", "did you mean 'num_key_value_heads'"),
        ("config.json", '"hidden_size": 1024,', "", "'hidden_size' is missing"),
        ("config.json", "1024", "10.5", "hidden_size takes a whole number from 1 up, not '10.5'"),
        ("config.json", '"num_key_value_heads": 4', '"num_key_value_heads": 5', "16 heads cannot share 5"),
        ("config.json", "32000", "32000,", "not valid JSON: parse error at line 17"),
        ("config.json", "32000", "32000,", "remove the comma before that bracket"),
        ("mindformers.yaml", "  max_device", "\tmax_device", "indented with tabs, and YAML takes only spaces"),
        ("pretrain.sh", "--sequence-parallel", "--sequence-paralel", ":15: --sequence-paralel: unknown key"),
        ("pretrain.sh", "TP=2", "TP=$(nproc)", "--tensor-model-parallel-size takes a whole number"),
        ("job.toml", "tensor_parallel_degree", "tp_degree", "tp_degree: unknown key"),
        ("pretrain.sh", "--vocab-size 128256", "", "give --set vocab=N"),
        ("pretrain.sh", "--swiglu", "--hybrid-override-pattern M*M", "it places 32 layers, but the model has 3"),
        ("job.toml", '"8B"', '"9B"', ":3: model.flavor: the dimensions of 'llama3/9B' are not known"),
        ("job.toml", "tensor_parallel_degree", "tensor_paralell_degree", ":14: parallelism.tensor_paralell_degree"),
        ("job.toml", "[compile]", "[compile", ":16: not valid TOML"),
        pytest.param("job.toml", "[compile]", f"[{'a.' * 100_000}a]", "is nested too deeply", id="deep key"),
        ("mindformers.yaml", "[-1, 1, 1, -1]", "[0, 1, 1, -1]", "offset places 33 of 32 layers"),
        ("mindformers.yaml", "[3, 1, 0, 0]", "[3, 1, 0, 0, 0]", "expected a number for each of 4 stages, not 5"),
        ("mindformers.yaml", "LlamaConfig", "BertConfig", ":18: model.model_config.type cannot be 'BertConfig'"),
    ],
)
def test_a_bad_file_is_refused_with_place_and_cause(edited, name, old, new, message):
    with pytest.raises(Error) as refusal:
        estimate(edited(name, old, new))
    assert name in str(refusal.value)
    assert message in str(refusal.value)


def test_a_folder_without_a_description_is_told_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").mkdir()
    with pytest.raises(Error, match=r"the folder weights has no config\.json"):
        estimate("weights")


def test_the_planners_own_keys_must_all_be_known(samples):
    with pytest.raises(Error, match="did you mean 'kv_heads'"):
        estimate({"layers": 2, "hidden": 64, "heads": 4, "ffn": 128, "vocab": 100, "kvheads": 2})
    config = json.loads((samples / "config.json").read_text())
    assert estimate(config).parameters == estimate(samples).parameters
