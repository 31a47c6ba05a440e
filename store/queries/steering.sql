-- Metrics by layer, averaged over the pairs whose prompt is not in the steered language.
select artifact, model, task, metric, layer,
       concat_ws(' ', suite, nullif(condition, 'steered'), 'x' || strength) as setting,
       avg(value) as value
from scores
where subset = 'all' and prompt_lang != steer_lang
  and metric not in ('langid_raw', 'langid_ceiling')
group by all
order by model, task, metric, setting, layer
