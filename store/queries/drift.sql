-- How far a substitution moves each later layer, relative to a token's norm, and how well a held-out probe notices (0.5 is chance).
select artifact, model, suite, text_lang, 'from layer ' || layer as substituted, at_layer,
       distance, distance_low, distance_high,
       probe_accuracy, probe_low as probe_accuracy_low, probe_high as probe_accuracy_high
from drift
order by model, suite, text_lang, layer, at_layer
