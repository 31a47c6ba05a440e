-- Over the cross pairs: at each suite's best layer, at the selected layers, and averaged over layers. "Passes" counts only outputs that pass langid.
select artifact, model, task, length, baseline, layers,
       metric || if(subset = 'all', '', ' (passes)') as metric,
       suite || if(
           count(distinct strength) over (partition by artifact, model, task, length) > 1,
           coalesce(' x' || strength, ''), ''
       ) as suite,
       layer, baseline_layer, value, baseline_value, delta, low as delta_low, high as delta_high
from deltas
where layers != 'one' and steer_lang is null and pairs != 'matched' and suite != 'mean of SAEs'
  and deltas.metric != 'degenerate'
order by model, task desc, length desc, layers,
         deltas.metric != 'langid', metric, suite
