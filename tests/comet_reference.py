"""Run in COMET's environment: builds a tiny checkpoint, and prints the library's own scores."""

import json
import sys
from pathlib import Path

import pytorch_lightning
import sentencepiece
import torch
import yaml
from comet import load_from_checkpoint
from comet.models import RegressionMetric
from transformers import XLMRobertaConfig, XLMRobertaTokenizerFast

folder, samples = Path(sys.argv[1]), json.load(sys.stdin)
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=(text for sample in samples for text in sample.values()),
    model_prefix=str(folder / "pieces"),
    vocab_size=120,
    minloglevel=2,
)
tokenizer = XLMRobertaTokenizerFast(vocab_file=str(folder / "pieces.model"))
tokenizer.save_pretrained(folder / "encoder")
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
XLMRobertaConfig(
    vocab_size=len(tokenizer), num_attention_heads=2, initializer_range=0.5, **sizes
).save_pretrained(folder / "encoder")
torch.manual_seed(0)
model = RegressionMetric(
    pretrained_model=str(folder / "encoder"), hidden_sizes=[8], load_pretrained_weights=False
)
path = folder / "checkpoints/model.ckpt"
path.parent.mkdir()
saved = {"state_dict": model.state_dict(), "hyper_parameters": dict(model.hparams)}
torch.save(saved | {"pytorch-lightning_version": pytorch_lightning.__version__}, path)
(folder / "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams)))
print(json.dumps(load_from_checkpoint(path).predict(samples, gpus=0, progress_bar=False).scores))
