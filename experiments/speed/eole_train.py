"""Runs in the peers' environment: eole_train.py FOLDER transformer|recurrent SETTINGS_JSON.

The settings are `report_every`, changes to Eole's `model` and `training`, and perhaps a file to
`translate` greedily.
"""

import json
import sys

from eole.config.run import PredictConfig, TrainConfig
from eole.train_single import main

folder, kind, settings = *sys.argv[1:3], json.loads(sys.argv[3])
MODELS = {
    "transformer": {
        "architecture": "transformer",
        "layers": 3,
        "hidden_size": 256,
        "heads": 4,
        "transformer_ff": 1024,
        "add_qkvbias": True,
        "add_ffnbias": True,
        "share_embeddings": True,
        "share_decoder_embeddings": True,
        "embeddings": {"word_vec_size": 256, "position_encoding_type": "SinusoidalInterleaved"},
    },
    "recurrent": {
        "architecture": "custom",
        "hidden_size": 256,
        "layers": 1,
        "embeddings": {"word_vec_size": 256},
        "encoder": {"encoder_type": "brnn", "rnn_type": "GRU"},
        "decoder": {"decoder_type": "rnn", "rnn_type": "GRU", "global_attention": "mlp"},
    },
}
training = {
    "model_path": f"{folder}/eole-model",
    "valid_steps": 10**6,
    "save_checkpoint_steps": 0,
    "batch_type": "tokens",
    "batch_size": 2048,
    "normalization": "tokens",
    "bucket_size": 29000,
    "num_workers": 0,
    "self_attn_backend": "pytorch",
    "optim": "adam",
    "adam_beta2": 0.98,
    "learning_rate": 0.001,
    "max_grad_norm": 1,
    "label_smoothing": 0.1,
    "dropout": [0.1],
    "attention_dropout": [0.0],
    "param_init_method": "xavier_uniform",
}
config = TrainConfig(
    data={"corpus_1": {"path_src": f"{folder}/pieces.en", "path_tgt": f"{folder}/pieces.fr"}},
    src_vocab=f"{folder}/pieces.vocab",
    share_vocab=True,
    seed=1,
    report_every=settings["report_every"],
    model=MODELS[kind] | settings.get("model", {}),
    training=training | settings["training"],
)
main(config, device_id=-1)
if source := settings.get("translate"):
    from eole.bin.run.predict import predict

    search = {"beam_size": 1, "batch_size": 64, "max_length": 100, "self_attn_backend": "pytorch"}
    predict(
        PredictConfig(
            model_path=training["model_path"], src=source, output=f"{folder}/translated", **search
        )
    )
