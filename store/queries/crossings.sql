-- With sentences resampled, or a language left out: the share of trials that cross within a layer of here, the share that select this layer, and the 95% range of the crossing. Without any one of `lost_without`, another layer is selected.
select artifact, model, suite || if(first_token, ' with first token', '') as suite, layer,
       perturbation, crosses, same_layer, low, high,
       array_to_string(lost_without, ' ') as lost_without
from crossings
order by model, suite, layer, perturbation desc
