"""Baked models, as plain transformers loads them, against a hook on the original."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers as hf
from export_helpers import FRENCH, gap, log_probabilities, random_steering, vectors_of
from safetensors.torch import load_file
from standins import DEPTH, VOCABULARY, reference_model
from test_adapters import lora, save_adapter

import lmlang
from lmlang import LmlangError
from lmlang.artifacts.export_limits import BAKED_INTO, export_limits
from lmlang.models.load import load_model
from lmlang.models.locate import locate_model
from lmlang.steps.sharing.bake import write_baked

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


def assert_bakes(model, reference, layers=(0, 2, DEPTH - 1)):
    steering = random_steering(layers)
    write_baked(steering, locate_model(str(model)), Path("baked"))
    expected = log_probabilities(reference, steering.vectors)
    assert gap(log_probabilities(reference_model("baked")), expected) < 2e-5
    assert gap(log_probabilities(reference), expected) > 0.1


def amend(path, **settings):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | settings))


def resave(source, dtype, **settings):
    """A copy of a stand-in in `./model`, whose biases are not zero as a new model's are."""
    shutil.copytree(source, "model")
    model = hf.AutoModelForCausalLM.from_pretrained(source, dtype=dtype, **settings)
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.data = 0.3 * torch.randn_like(parameter)
    model.save_pretrained("model")
    return "model"


@pytest.mark.parametrize("family", BAKED_INTO)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_family_bakes_exactly_and_keeps_its_dtype(standin, family, dtype):
    model = resave(standin(family), dtype)
    assert_bakes(model, reference_model(model))
    assert hf.AutoModelForCausalLM.from_pretrained("baked").dtype == dtype
    wider = [one for one in load_file("baked/model.safetensors").values() if one.dtype != dtype]
    assert len(wider) == (0 if dtype == torch.float32 else 3)


def test_a_llama_keeps_the_biases_that_it_has(standin):
    model = resave(standin("llama"), torch.float16, mlp_bias=True)
    assert_bakes(model, reference_model(model))


@pytest.mark.parametrize(
    ("family", "targets"),
    [("llama", ["q_proj", "down_proj"]), ("smollm3", ["embed_tokens"]), ("gpt2", ["lm_head"])],
)
def test_an_adapter_is_merged_without_rounding(standin, family, targets):
    base = str(Path(resave(standin(family), torch.bfloat16)).resolve())
    in_float32 = hf.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    adapted = save_adapter(in_float32, config=lora(target_modules=targets))
    assert_bakes("adapter", adapted.double().get_base_model())
    assert not Path("baked/adapter_config.json").exists()
    assert hf.AutoConfig.from_pretrained("baked").dtype == torch.bfloat16


def test_an_adapter_with_more_tokens(standin):
    base = hf.AutoModelForCausalLM.from_pretrained(standin("llama"))
    base.resize_token_embeddings(VOCABULARY + 2, mean_resizing=False)
    assert_bakes("adapter", save_adapter(base).double().get_base_model())


def test_the_folder_is_a_whole_model_and_the_original_is_untouched(standin):
    model = shutil.copytree(standin("llama"), Path("model").resolve())
    (model / "chat_template.jinja").write_text("<s>{{ messages[0].content }}</s>")
    # A temperature without sampling is common, and transformers will not save it.
    amend(model / "generation_config.json", temperature=0.6, eos_token_id=[2, 9])
    amend(model / "generation_config.json", _from_model_config=False)
    vectors, ref = vectors_of(model), locate_model(str(model))
    held = load_model(ref, "float32", torch.device("cpu")).module
    before = log_probabilities(held)
    Path("baked").mkdir()
    lmlang.export(vectors, "baked", layers=0, bake=True, **FRENCH)

    expected = log_probabilities(held, {0: 1.5 * lmlang.load(vectors).vector("fra", 0)})
    baked = hf.AutoModelForCausalLM.from_pretrained("baked")
    assert gap(log_probabilities(baked), expected) < 1e-4
    settings = baked.generation_config
    assert (settings.temperature, settings.eos_token_id) == (0.6, [2, 9])
    ours, theirs = map(hf.AutoTokenizer.from_pretrained, ("baked", model))
    assert ours.chat_template == theirs.chat_template is not None
    assert ours("Ça va ?") == theirs("Ça va ?")
    assert len({path.stat().st_mode for path in Path("baked").iterdir()}) == 1
    assert locate_model(str(model)) == ref
    for module in (held, load_model(ref, "float32", torch.device("cpu")).module):
        assert torch.equal(log_probabilities(module), before)


def test_a_model_that_ignores_the_bias_is_found_out(standin):
    """With these settings, BLOOM multiplies by the weight of its last layer and drops the bias."""
    shutil.copytree(standin("bloom"), "model")
    amend("model/config.json", pretraining_tp=2, slow_but_exact=True)
    vectors, before = vectors_of("./model"), set(Path().iterdir())
    with pytest.raises(LmlangError, match="nothing was kept"):
        lmlang.export(vectors, "baked", layers=1, bake=True, **FRENCH)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("family", "remedy"),
    [("qwen2", "gguf or safetensors"), ("gemma2", "gguf or safetensors"), ("gptj", "safetensors")],
)
def test_other_families_are_refused(standin, family, remedy):
    with pytest.raises(LmlangError, match=f"is a {family} model.*use the format {remedy}$"):
        export_limits("bake", locate_model(standin(family)))


def test_quantised_weights_are_refused(standin):
    shutil.copytree(standin("llama"), "model")
    amend("model/config.json", quantization_config={"quant_method": "gptq", "bits": 4})
    with pytest.raises(LmlangError, match="quantised weights"):
        export_limits("bake", locate_model("./model"))


def test_a_model_that_does_not_fit_in_memory_is_refused(study, monkeypatch):
    monkeypatch.setenv("LMLANG_MEMORY", "1")
    with pytest.raises(LmlangError, match="GB of memory"):
        lmlang.export(study.vec, "baked", layers=1, bake=True, **FRENCH)
