-- Separability per layer in each suite's space, where there are several to compare.
select artifact, model, suite || if(first_token, ' with first token', '') as suite, layer,
       separability, 1 - multilinguality_high as separability_low,
       1 - multilinguality_low as separability_high
from layer_scores
qualify count(distinct artifact) over (partition by model) > 1
order by model, suite, layer
