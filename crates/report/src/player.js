"use strict";
const FRAME_MILLISECONDS = 80;

function wireSlider(controls) {
  const take = controls.closest(".take");
  const slider = controls.querySelector("input");
  const button = controls.querySelector("button");
  const moments = controls.querySelector(".frames").children;
  let timer = null;

  function show() {
    for (const frames of take.querySelectorAll(".frames")) {
      frames.querySelector(".shown").classList.remove("shown");
      frames.children[slider.valueAsNumber].classList.add("shown");
    }
    slider.setAttribute("aria-valuetext", moments[slider.valueAsNumber].textContent);
  }
  function advance() {
    slider.value = (slider.valueAsNumber + 1) % moments.length;
    show();
  }
  function play(isPlaying) {
    clearInterval(timer);
    timer = isPlaying ? setInterval(advance, FRAME_MILLISECONDS) : null;
    button.textContent = isPlaying ? "Pause" : "Play";
  }

  slider.addEventListener("input", () => {
    play(false);
    show();
  });
  button.addEventListener("click", () => play(timer === null));
  document.addEventListener("change", (event) => event.target.matches("select") && play(false));
  show();
}

function chooseTake(name) {
  for (const menu of document.querySelectorAll("select")) {
    if ([...menu.options].some((option) => option.value === name)) menu.value = name;
    const takes = menu.closest(".player").querySelectorAll(".take");
    takes.forEach((take, index) => (take.hidden = index !== menu.selectedIndex));
  }
}

document.querySelectorAll(".slider").forEach(wireSlider);
for (const menu of document.querySelectorAll("select")) {
  menu.addEventListener("change", () => chooseTake(menu.value));
}
document.body.classList.add("scripted");
