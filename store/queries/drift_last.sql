-- How far the last layer moves, and how well a held-out probe notices (0.5 is chance).
select artifact, model, suite, text_lang, layer, distance, probe_accuracy
from drift
qualify at_layer = max(at_layer) over (partition by artifact)
order by model, suite, text_lang, layer
