//! Figures with several frames. All are in the page, and `player.js` only picks which one shows.

use minijinja::{Value, context};

use crate::detail::{Detail, spread};
use crate::{Clock, Error, Panel, Take, chart, map, number, picture};

const MOST_TAKES: usize = 16;
const MOST_FRAMES: usize = 256;

pub(crate) fn view(takes: &[Take], detail: Detail, clock: Option<Clock>) -> Result<Value, Error> {
    let takes =
        takes.iter().take(detail.most(MOST_TAKES).max(1)).map(|take| take.view(detail, clock));
    Ok(context! { kind => "player", takes => takes.collect::<Result<Value, _>>()? })
}

impl Take {
    fn view(&self, detail: Detail, clock: Option<Clock>) -> Result<Value, Error> {
        let most = detail.most(self.times.len().min(MOST_FRAMES)).max(2);
        let shown = spread(self.times.len(), most);
        let times = Vec::from_iter(shown.iter().map(|&frame| self.times[frame]));
        let panels = detail.first(&self.panels).iter().filter(|panel| !panel.is_empty());
        let panels = panels.map(|panel| match panel {
            Panel::Charts(charts) => Ok(chart::view(&pick(charts, &shown), detail, clock)),
            Panel::Maps(maps) => map::view(&pick(maps, &shown), &[], detail, clock),
            Panel::History(history) => map::view(&[history], &times, detail, clock),
            Panel::Pictures(title, pictures) => {
                picture::view(title, &pick(pictures, &shown), detail)
            }
        });
        Ok(context! {
            name => self.name.as_str(),
            moments => self.labels(&times, clock),
            still => shown.partition_point(|&frame| frame <= self.still).saturating_sub(1),
            panels => panels.collect::<Result<Value, _>>()?,
        })
    }

    /// With enough digits to tell neighbours apart.
    fn labels(&self, times: &[f64], clock: Option<Clock>) -> Value {
        let needed = times.windows(2).map(|pair| (pair[1].abs() / (pair[1] - pair[0])).log10());
        let digits = (needed.fold(0.0, f64::max) + 3.0).min(15.0) as usize;
        let parts = if times.windows(2).any(|pair| pair[1] - pair[0] < 1.0) { 1e6 } else { 1.0 };
        let label = |&time: &f64| {
            let is_ahead = self.forecast.is_some_and(|last| time > last);
            let plain = || format!("t = {}", number(time, digits));
            clock.map_or_else(plain, |clock| clock.at(time, parts))
                + if is_ahead { ", forecast" } else { "" }
        };
        times.iter().map(label).collect()
    }
}

impl Panel {
    fn is_empty(&self) -> bool {
        match self {
            Panel::Charts(charts) => charts.is_empty(),
            Panel::Maps(maps) => maps.is_empty(),
            Panel::History(_) => false,
            Panel::Pictures(_, pictures) => pictures.is_empty(),
        }
    }
}

/// The frames to show, or the first alone if there is not one for each time.
fn pick<'a, T>(frames: &'a [T], shown: &[usize]) -> Vec<&'a T> {
    let picked: Option<Vec<&T>> = shown.iter().map(|&frame| frames.get(frame)).collect();
    picked.filter(|picked| !picked.is_empty()).unwrap_or(vec![&frames[0]])
}
