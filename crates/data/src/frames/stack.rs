//! Arrays as frames, shaped `[run,] [t,] row, column [, colour]`.

use std::path::Path;

use super::source::{Event, Sink};
use super::{FrameOptions, Picture};
use crate::array::{Array, Element, fortran_index, read_exactly};
use crate::error::{Error, InFile, Result};
use crate::limits;

const TIMED: &str = "[t, row, column] or [run, t, row, column], \
                     each with an optional last axis of 1, 3 or 4 colours";
const UNTIMED: &str = "[row, column] or [run, row, column], \
                       each with an optional last axis of 1, 3 or 4 colours";

pub(super) struct Stack {
    array: Array,
    element: Element,
    /// How many axes come before the rows.
    leading: usize,
    times: Option<Array>,
}

impl Stack {
    /// Picks the array that holds the frames. In a folder, one picture can be a frame of a clip.
    pub fn choose(
        path: &Path,
        arrays: Vec<Array>,
        options: &FrameOptions,
        in_folder: bool,
    ) -> Result<Self> {
        let ranks = usize::from(options.timed && !in_folder)..=1 + usize::from(options.timed);
        let stack = |array: &Array| {
            let shape = &array.shape;
            let colour = shape.len() > 2 && matches!(shape.last(), Some(1 | 3 | 4));
            let leading = shape.len().checked_sub(2 + usize::from(colour))?;
            let times = arrays.iter().find(|array| array.name == "t" && options.timed).cloned();
            (ranks.contains(&leading) && array.len() > 0).then_some(Self {
                array: array.clone(),
                element: array.numeric()?,
                leading,
                times,
            })
        };
        let ask = |problem: String, among: Vec<&Array>| {
            let arrays = among.into_iter().map(Array::describe).collect();
            Error::Array { file: path.into(), problem, arrays }
        };
        let wanted = |array: &&Array| {
            array.name.is_empty() || options.array.as_ref().is_none_or(|name| *name == array.name)
        };
        let named: Vec<&Array> = arrays.iter().filter(wanted).collect();
        if let Some(name) = options.array.as_ref().filter(|_| named.is_empty()) {
            return Err(ask(format!("there is no array `{name}`"), arrays.iter().collect()));
        }
        let mut stacks: Vec<Self> = named.iter().copied().filter_map(stack).collect();
        // MATLAB's vectors and scalars are matrices too, but no pictures.
        if stacks.len() > 1 {
            stacks.retain(|stack| !stack.array.shape[stack.leading..][..2].contains(&1));
        }
        if stacks.len() > 1 {
            let among = stacks.iter().map(|stack| &stack.array).collect();
            return Err(ask("several arrays could be the frames".to_owned(), among));
        }
        stacks.pop().ok_or_else(|| {
            let shapes: Vec<String> = named.iter().map(|array| array.describe()).collect();
            let found = format!("no frames of numbers, but the shape {}", shapes.join(", "));
            Error::Shape {
                file: path.into(),
                found,
                accepted: if options.timed { TIMED } else { UNTIMED },
            }
        })
    }

    pub fn path(&self) -> &Path {
        &self.array.file
    }

    pub fn is_still(&self) -> bool {
        self.leading == 0
    }

    pub fn stream(&self, sink: Sink) -> Result<()> {
        let (leading, sides) = self.array.shape.split_at(self.leading);
        let (count, length) = (leading.iter().product::<usize>(), leading.last().map_or(1, |&n| n));
        let frame_bytes = self.array.len() / count * self.element.size;
        limits::check_frames(self.path(), count)?;
        limits::check_picture(self.path(), frame_bytes as u64)?;
        let times = self.times.as_ref().filter(|_| !self.is_still());
        if times.is_some_and(|t| t.numeric().is_none() || ![length, count].contains(&t.len())) {
            return Err(Error::FrameTimes { file: self.path().into() });
        }
        let times = times.map(Array::numbers).transpose()?;
        let mut sent = 0;
        let mut send = |bytes: &[u8]| {
            let (size, channels) = ([sides[0], sides[1]], sides.get(2).map_or(1, |&n| n));
            sink(Event::Picture(Picture { size, channels, element: self.element, bytes }))?;
            sent += 1;
            if sent % length == 0 {
                if let Some(times) = &times {
                    sink(Event::Times(times[(sent - length) % times.len()..][..length].to_vec()))?;
                }
                if self.leading == 2 {
                    sink(Event::EndOfRun(sent / length - 1))?;
                }
            }
            Ok(())
        };
        if self.array.fortran {
            return self.gather(count, frame_bytes, &mut send);
        }
        self.array.stream(&mut |reader| {
            let mut bytes = Vec::new();
            (0..count).try_for_each(|_| {
                read_exactly(reader, frame_bytes, &mut bytes).or_damaged(self.path())?;
                send(&bytes)
            })
        })
    }

    /// In Fortran order a frame is spread over the whole file, so each pass gathers a batch.
    fn gather(
        &self,
        count: usize,
        frame_bytes: usize,
        send: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        const BATCH_BYTES: usize = 32 << 20;
        const MOST_PASSES: usize = 16;
        let (leading, sides) = self.array.shape.split_at(self.leading);
        let (size, reversed) = (self.element.size, sides.iter().rev().copied().collect::<Vec<_>>());
        let batch = (BATCH_BYTES / frame_bytes).max(count.div_ceil(MOST_PASSES));
        for first in (0..count).step_by(batch) {
            let places =
                (first..count.min(first + batch)).map(|frame| fortran_index(frame, leading));
            let places: Vec<usize> = places.collect();
            let (mut frames, mut history) = (Vec::new(), Vec::new());
            let reserved = frames.try_reserve_exact(places.len() * frame_bytes);
            reserved.map_err(|_| Error::TooLarge { file: self.path().into() })?;
            frames.resize(places.len() * frame_bytes, 0);
            self.array.stream(&mut |reader| {
                for sample in 0..frame_bytes / size {
                    read_exactly(reader, count * size, &mut history).or_damaged(self.path())?;
                    let at = fortran_index(sample, &reversed) * size;
                    for (frame, place) in frames.chunks_exact_mut(frame_bytes).zip(&places) {
                        frame[at..][..size].copy_from_slice(&history[place * size..][..size]);
                    }
                }
                Ok(())
            })?;
            frames.chunks_exact(frame_bytes).try_for_each(&mut *send)?;
        }
        Ok(())
    }
}
