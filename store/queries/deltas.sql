-- Each suite less the baseline, both at their best layer, with paired 95% intervals.
select artifact, model, task, length, baseline, nullif(pairs, 'all') as pairs, suite,
       steer_lang, strength::text as strength, metric,
       printf('%+.1f', delta) || coalesce(printf(' (%.1f, %.1f)', low, high), '') as score
from deltas
where layers = 'best' and (steer_lang is null or task = 'prompt') and subset = 'all'
  and suite != 'mean of SAEs'
order by model, task desc, length desc, pairs, suite, steer_lang nulls first, deltas.strength,
         metric != 'langid', metric
