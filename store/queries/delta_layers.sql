-- Each suite less the baseline at the same layer, with paired 95% intervals. "Passes" counts only outputs that pass langid.
select artifact, model, task, length, baseline, pairs,
       metric || if(subset = 'all', '', ' (passes)') as metric,
       suite || if(
           count(distinct strength) over (partition by artifact, model, task, length) > 1,
           coalesce(' x' || strength, ''), ''
       ) as suite,
       layer, selected, delta, low as delta_low, high as delta_high
from deltas
where layers = 'one' and layer is not null and steer_lang is null and deltas.metric != 'degenerate'
order by model, task desc, pairs, length desc, deltas.metric != 'langid', metric, suite, layer
