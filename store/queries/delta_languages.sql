-- Each suite less the baseline, by steered language and layer, over all outputs. The top row is all languages. A dot marks a paired 95% interval that excludes 0.
select artifact, model, task, length, baseline, pairs, metric,
       suite || if(
           count(distinct strength) over (partition by artifact, model, task, length) > 1,
           coalesce(' x' || strength, ''), ''
       ) as suite,
       coalesce(steer_lang, 'all') as language, layer, delta, low as delta_low, high as delta_high
from deltas
where layers = 'one' and layer is not null and subset = 'all' and metric != 'degenerate'
  and suite != 'mean of SAEs'
order by model, task desc, pairs, length desc, metric != 'langid', metric, suite,
         steer_lang nulls first, layer
