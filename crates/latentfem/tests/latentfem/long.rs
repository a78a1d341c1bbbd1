//! Results that are too many for memory pass through files, and come out the same.

use crate::support::{Folder, assert_close, normals, values};

#[test]
fn results_kept_in_files_equal_those_kept_in_memory() {
    const PLACES: usize = 4201;
    let (folder, mut normal) = (Folder::new(), normals(8));
    let row = |k: u32| [f64::from(k / 1200), f64::from(k % 1200) / 10.0, normal()];
    folder.table("d.csv", "run,t,y", (0..2000).map(row));
    let fit = |places: &[f64]| {
        folder.fit(&format!(
            "domain.x = [0, 1]\nparameters.b = 'normal(0, 1)'\noutput.x = {places:?}
             method = {{ cells = 3, dt = 1, checks = false }}
             data.d = {{ file = 'd.csv', observe.y = 'u(x=0.3) + b + noise(1)' }}
             [fields.u]\nequation = 'u_t = u_xx + noise(1)'\ninitial = 0\nboundary.all = 'u = 0'"
        ))
    };
    let places = Vec::from_iter((0..PLACES).map(|i| i as f64 / (PLACES - 1) as f64));
    let (many, one) = (fit(&places), fit(&[0.5]));
    assert_eq!(values(&many, "t"), values(&one, "t"));
    for name in ["u_mean", "u_sd"] {
        let array = many.array(name).unwrap();
        assert_eq!(array.shape, [2, 1200, PLACES]);
        let middle = Vec::from_iter(array.values.into_iter().skip(PLACES / 2).step_by(PLACES));
        assert_close(&middle[..2000], &values(&one, name)[..2000], 1e-12);
        assert!(middle[2000..].iter().all(|padding| padding.is_nan()));
    }
}
