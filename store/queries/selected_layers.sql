-- The layers chosen for steering. Without a crossing, it is the one nearest to balance.
select artifact, model, suite || if(first_token, ' with first token', '') as suite, layer,
       multilinguality, crossing, crossing_at
from layer_scores
where selected
order by model, suite, layer
