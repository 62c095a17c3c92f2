# A guest is a few lines of assembly that the VMM boots as it would an ELF vmlinux.
function(dayfly_guest name source)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES SUFFIX .elf LINK_OPTIONS "" COMPILE_OPTIONS ""
    POSITION_INDEPENDENT_CODE OFF)
  target_link_options(${name} PRIVATE -nostdlib -static LINKER:-Ttext-segment=0x100000)
endfunction()

dayfly_guest(chatter chatter.S)
dayfly_guest(probe probe.S)
