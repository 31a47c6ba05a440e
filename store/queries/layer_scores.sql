-- Multilinguality and separability per layer, with 95% bands over resampled sentences. `floor` is the least that the first can be.
select artifact, model, suite || if(first_token, ' with first token', '') as suite, layer, selected,
       unnest(['multilinguality', 'separability', 'floor']) as measure,
       unnest([multilinguality, separability, floor]) as share,
       unnest([multilinguality_low, 1 - multilinguality_high, null]) as share_low,
       unnest([multilinguality_high, 1 - multilinguality_low, null]) as share_high
from layer_scores
order by model, suite, layer, measure = 'floor', measure
