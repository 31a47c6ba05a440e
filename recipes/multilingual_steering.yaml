title: Multilingual steering
description: >
  The method of "Multilingual Steering by Design". Language vectors predict the layer to steer.
  They are then added to the residual stream, as they are or through an English or a multilingual
  sparse autoencoder, while the model translates and summarises.

vars:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  langs: eng,zho,arb,fra,spa,deu,rus,hin
  to: fra,rus
  prompt_langs: eng
  parallel: sample  # for the vectors and for translation
  rows: 30
  articles: sample  # with summaries
  summaries_to: spa
  training: sample  # for the SAEs
  documents: null
  layers: 2,10,20  # where SAEs are trained, and steering is swept
  english_tokens: 4800
  tokens_each: 600  # the multilingual suite's equal budget, per language
  expansion: 4
  steps: 120
  batch_tokens: 256
  strength: 1
  sentences: 6
  summaries: 2
  max_new_tokens: 40
  metrics: langid,chrf
  langid: train

scales:
  demo:
    caveat: >
      This is a demo, on a few sentences. Its model cannot translate or summarise, so the quality
      scores are at the floor: it shows only that steering changes the language.
  small:
    caveat: This model is smaller than the paper's. This scale is meant for one GPU.
    model: Qwen/Qwen2.5-1.5B
    to: zho,arb,fra,spa,deu,rus,hin
    prompt_langs: fra,zho
    parallel: flores200
    rows: null
    articles: crosssum
    summaries_to: spa,rus,arb,hin
    training: wikipedia
    documents: 20k
    layers: 4,9,14,19,24
    english_tokens: 8M
    tokens_each: 1M
    expansion: 8
    steps: 2000
    batch_tokens: 4096
    sentences: 50
    summaries: 20
    max_new_tokens: 128
    metrics: langid,chrf,spbleu
    langid: facebook/fasttext-language-identification

steps:
  text: {run: corpus, sources: "${parallel}", langs: "${langs}"}
  acts: {run: cache-acts, inputs: text, model: "${model}", rows: "${rows}", lazy: true}
  dense: {run: langvec, inputs: acts}
  selected: {run: select-layers, inputs: dense}

  training-text: {run: corpus, sources: "${training}", langs: "${langs}", limit: "${documents}"}
  english-acts:
    <<: &acts {run: cache-acts, inputs: training-text, model: "${model}", layers: "${layers}", lazy: true}
    langs: eng
    tokens: ${english_tokens}
  all-acts: {<<: *acts, tokens: "${tokens_each}"}
  english:
    <<: &train {run: train, expansion: "${expansion}", steps: "${steps}", batch-tokens: "${batch_tokens}"}
    inputs: english-acts
  multilingual: {<<: *train, inputs: all-acts}
  sparse: {run: langvec, inputs: [acts, english, multilingual], layers: "${layers}"}

  translations:
    <<: &translate
      run: steer
      task: translate
      to: ${to}
      prompt-langs: ${prompt_langs}
      layers: ${layers}
      strength: ${strength}
      limit: ${sentences}
      max-new-tokens: ${max_new_tokens}
    inputs: dense
    controls: unsteered,random
  # As long as the dense vector, so that an SAE is not favoured for decoding to a longer one.
  sparse-translations: {<<: *translate, inputs: [sparse, text], length: dense}
  translation-scores:
    run: score
    inputs: [translations, sparse-translations]
    metrics: ${metrics}
    langid: ${langid}

  articles: {run: corpus, sources: "${articles}", langs: "eng,${summaries_to}"}
  summaries:
    run: steer
    inputs: [selected, articles]
    task: summarize
    to: ${summaries_to}
    strength: ${strength}
    limit: ${summaries}
    max-new-tokens: ${max_new_tokens}
    controls: unsteered
  summary-scores: {run: score, inputs: [summaries, text], langid: "${langid}"}

show: [selected, translation-scores, summary-scores]
