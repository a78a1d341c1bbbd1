//! The first run as a VTK time series, for ParaView: a collection that lists a file for each time.

use std::io::{self, Write};
use std::sync::Arc;

use latentfem_fem::{Mesh, Shape};
use rayon::prelude::*;

use super::{Fields, Store};
use crate::error::Result;
use crate::guard::is_added;

pub(super) const SERIES: &str = "fields.pvd";
pub(super) const FOLDER: &str = "fields_vtk";

/// Beyond either of these, the times are thinned evenly.
const MOST_FILES: usize = 500;
const MOST_BYTES: usize = 1 << 30;

/// A `DataArray`: its attributes, and its values as little-endian bytes.
struct Data(String, Vec<u8>);

impl Data {
    /// Names are identifiers, which need no escaping.
    fn new<const N: usize>(
        kind: &str,
        name: &str,
        components: usize,
        values: impl Iterator<Item = [u8; N]>,
    ) -> Self {
        Self(
            format!(r#"type="{kind}" Name="{name}" NumberOfComponents="{components}""#),
            Vec::from_iter(values).into_flattened(),
        )
    }
}

/// The mesh of the places, with the place of each vertex.
fn mesh(fields: &Fields) -> Option<(Arc<Mesh>, Arc<[usize]>)> {
    let Some(lines) = &fields.places.grid else { return fields.places.mesh.clone() };
    let is_solid = lines.iter().all(|line| line.len() > 1);
    is_solid.then(|| {
        (Mesh::through(lines, &fields.axes).into(), (0..fields.places.points.len()).collect())
    })
}

fn geometry(mesh: &Mesh) -> [Vec<Data>; 2] {
    let corners = mesh.cells.iter().flat_map(|cell| cell.corners());
    let ends = mesh.cells.iter().scan(0, |end, cell| {
        *end += cell.corners().len() as u32;
        Some(end.to_le_bytes())
    });
    let code = |shape| match shape {
        Shape::Point => 1,
        Shape::Line => 3,
        Shape::Triangle => 5,
        Shape::Quadrilateral => 9,
        Shape::Tetrahedron => 10,
        Shape::Hexahedron => 12,
    };
    let cells = vec![
        Data::new("UInt32", "connectivity", 1, corners.map(|corner| corner.to_le_bytes())),
        Data::new("UInt32", "offsets", 1, ends),
        Data::new("UInt8", "types", 1, mesh.cells.iter().map(|cell| [code(cell.shape)])),
    ];
    [
        vec![Data::new(
            "Float64",
            "points",
            3,
            mesh.points.iter().flatten().map(|x| x.to_le_bytes()),
        )],
        cells,
    ]
}

/// Every field in every layer. A vector in the plane gets a third component, as ParaView expects.
fn values(fields: &Fields, numbers: &[usize], row: usize) -> Vec<Data> {
    let mut all = vec![];
    for (layer, (suffix, _)) in fields.layers.iter().enumerate() {
        let row = &fields.row(layer, row);
        for layout in fields.layouts.iter().filter(|own| own.spatial && !is_added(&own.name)) {
            let size = layout.size.unwrap_or(1);
            let shown = if size == 2 && fields.axes.len() == 2 { 3 } else { size };
            let value = |place: usize, part: usize| match row
                .get(layout.columns.start + place * size + part)
            {
                _ if part == size => 0.0,
                Some(value) if !fields.places.is_outside(place) => *value,
                _ => f64::NAN,
            };
            let values = numbers
                .iter()
                .flat_map(|&place| (0..shown).map(move |part| value(place, part).to_le_bytes()));
            all.push(Data::new("Float64", &format!("{}_{suffix}", layout.name), shown, values));
        }
    }
    all
}

fn unstructured(
    file: &mut dyn Write,
    mesh: &Mesh,
    sections: [(&str, &[Data]); 3],
) -> io::Result<()> {
    let (points, cells, mut offset) = (mesh.points.len(), mesh.cells.len(), 0);
    writeln!(
        file,
        r#"<VTKFile type="UnstructuredGrid" version="1.0" byte_order="LittleEndian" header_type="UInt64">"#
    )?;
    writeln!(
        file,
        r#"<UnstructuredGrid><Piece NumberOfPoints="{points}" NumberOfCells="{cells}">"#
    )?;
    for (tag, arrays) in sections {
        writeln!(file, "<{tag}>")?;
        for Data(attributes, bytes) in arrays {
            writeln!(file, r#"<DataArray {attributes} format="appended" offset="{offset}"/>"#)?;
            offset += size_of::<u64>() + bytes.len();
        }
        writeln!(file, "</{tag}>")?;
    }
    write!(file, "</Piece></UnstructuredGrid>\n<AppendedData encoding=\"raw\">\n_")?;
    for Data(_, bytes) in sections.into_iter().flat_map(|section| section.1) {
        file.write_all(&(bytes.len() as u64).to_le_bytes())?;
        file.write_all(bytes)?;
    }
    writeln!(file, "\n</AppendedData>\n</VTKFile>")
}

/// Writes nothing unless there are two or three axes.
pub(super) fn write(fields: &Fields, store: Store) -> Result<()> {
    let times = fields.all_times().first().filter(|_| fields.axes.len() > 1);
    let Some((times, (mesh, numbers))) = times.and_then(|times| Some((times, mesh(fields)?)))
    else {
        return Ok(());
    };
    let [points, cells] = &geometry(&mesh);
    let bytes = points.iter().chain(cells).map(|own| own.1.len()).sum::<usize>()
        + 8 * fields.width * fields.layers.len();
    let stride = times.len().div_ceil((MOST_BYTES / bytes).clamp(2, MOST_FILES));
    let rows =
        Vec::from_iter((0..times.len()).filter(|&row| row % stride == 0 || row + 1 == times.len()));
    let name = |row: usize| format!("{FOLDER}/{row:05}.vtu");
    rows.par_iter().try_for_each(|&row| {
        let sections = [
            ("Points", &points[..]),
            ("Cells", cells),
            ("PointData", &values(fields, &numbers, row)),
        ];
        store.write(&name(row), |file| unstructured(file, &mesh, sections))
    })?;
    store.write(SERIES, |file| {
        writeln!(file, r#"<VTKFile type="Collection" version="0.1"><Collection>"#)?;
        for row in rows {
            writeln!(
                file,
                r#"<DataSet timestep="{}" part="0" file="{}"/>"#,
                times[row],
                name(row)
            )?;
        }
        writeln!(file, "</Collection></VTKFile>")
    })
}
