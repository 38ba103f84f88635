//! What a shader itself says that it takes, held against the header's arguments.

use kernelmark_core::suggest::unknown;
use kernelmark_core::{DType, Result};
use wgpu::BufferBindingType;
use wgpu::naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use wgpu::naga::{
    self, AddressSpace, ArraySize, Handle, ScalarKind, StorageAccess, Type, TypeInner,
};

use crate::backends::packing::{Field, pack};
use crate::files::{Argument, Expanded, Recipe, Step, does_not_compile};

/// No list of scalars is near this long, and an array in a uniform may be.
const MOST_FIELDS: usize = 4096;

pub struct Shader {
    module: naga::Module,
    info: ModuleInfo,
}

pub struct Entry {
    /// Only those that it uses.
    pub bindings: Vec<(u32, BufferBindingType, Resource)>,
    pub workgroup_size: [u32; 3],
    pub workgroup_bytes: u64,
}

pub enum Resource {
    Tensor(usize),
    /// Laid out as the shader's own structure is.
    Scalars(Vec<u8>),
}

fn spell(scalar: naga::Scalar) -> String {
    let letter = match scalar.kind {
        ScalarKind::Float => 'f',
        ScalarKind::Uint => 'u',
        _ => 'i',
    };
    format!("{letter}{}", 8 * scalar.width)
}

impl Shader {
    pub fn parse(name: &str, expanded: &Expanded) -> Result<Self> {
        let text = &expanded.text;
        let refuse = |log: String| does_not_compile(name, &expanded.relocate(&log));
        let module = naga::front::wgsl::parse_str(text)
            .map_err(|error| refuse(error.emit_to_string_with_path(text, name)))?;
        // wgpu holds it to the device's own capabilities afterwards.
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
        Ok(Self {
            info: info.map_err(|error| refuse(error.emit_to_string_with_path(text, name)))?,
            module,
        })
    }

    pub fn uses_f16(&self) -> bool {
        self.module.types.iter().any(|(_, ty)| ty.inner.scalar() == Some(naga::Scalar::F16))
    }

    pub fn entry(&self, step: &Step, recipe: &Recipe) -> Result<Entry> {
        let points = &self.module.entry_points;
        let index = points.iter().position(|point| point.name == step.entry);
        let index = index.ok_or_else(|| {
            unknown("entry point", &step.entry, points.iter().map(|point| &point.name))
        })?;
        let mut entry = Entry {
            bindings: Vec::new(),
            workgroup_size: points[index].workgroup_size,
            workgroup_bytes: 0,
        };
        let uses = self.info.get_entry_point(index);
        for (_, global) in
            self.module.global_variables.iter().filter(|(handle, _)| !uses[*handle].is_empty())
        {
            let name = global.name.as_deref().unwrap_or_default();
            let kind = match global.space {
                AddressSpace::Private => continue,
                AddressSpace::WorkGroup => {
                    entry.workgroup_bytes += self.size_of(global.ty).next_multiple_of(16) as u64;
                    continue;
                }
                AddressSpace::Uniform => BufferBindingType::Uniform,
                AddressSpace::Storage { access } => {
                    BufferBindingType::Storage { read_only: !access.contains(StorageAccess::STORE) }
                }
                _ => return Err(step.disagreement(&format!(
                    "`{name}` is not a uniform or storage buffer, so nothing can be passed for it"
                ))),
            };
            let bound = global.binding.as_ref().filter(|bound| bound.group == 0);
            let position = bound
                .ok_or_else(|| {
                    step.disagreement(&format!(
                        "`{name}` is not in @group(0), where the arguments go"
                    ))
                })?
                .binding;
            let argument = step.args.get(position as usize).ok_or_else(|| {
                step.disagreement(&format!(
                    "`{name}` is binding {position}, and `args` ends before that"
                ))
            })?;
            let resource = self.resource(argument, global, recipe);
            let mismatch = |cause| {
                recipe.mismatch(step, position as usize, &format!("binds it to `{name}`, {cause}"))
            };
            entry.bindings.push((position, kind, resource.map_err(mismatch)?));
        }
        Ok(entry)
    }

    fn size_of(&self, ty: Handle<Type>) -> usize {
        self.module.types[ty].inner.size(self.module.to_ctx()) as usize
    }

    /// The error goes on from the variable's name.
    fn resource(
        &self,
        argument: &Argument,
        global: &naga::GlobalVariable,
        recipe: &Recipe,
    ) -> Result<Resource, String> {
        let mut fields = Vec::new();
        self.flatten(global.ty, global.name.as_deref().unwrap_or_default(), 0, &mut fields);
        let scalars = match argument {
            Argument::Tensor(_) if global.space == AddressSpace::Uniform => {
                return Err("which is a uniform".to_owned());
            }
            Argument::Tensor(index) => {
                let own = match recipe.tensors[*index].dtype {
                    DType::F32 => 4,
                    DType::F16 => 2,
                    _ => 0,
                };
                // Words may hold any type: packed, or as bits for an atomic.
                let unfit = fields.first().filter(|field| field.is_real && field.width != own);
                return unfit.map_or(Ok(Resource::Tensor(*index)), |field| {
                    Err(format!("which holds {}", field.spelling))
                });
            }
            _ if self.module.types[global.ty].inner.is_dynamically_sized(&self.module.types) => {
                return Err("which is an array".to_owned());
            }
            _ => argument.scalars(),
        };
        pack(&scalars, &fields, self.size_of(global.ty)).map(Resource::Scalars)
    }

    fn flatten(&self, ty: Handle<Type>, name: &str, offset: usize, fields: &mut Vec<Field>) {
        let field = |scalar: naga::Scalar, index: usize| Field {
            name: name.to_owned(),
            offset: offset + index * scalar.width as usize,
            spelling: spell(scalar),
            is_real: scalar.kind == ScalarKind::Float,
            width: scalar.width.into(),
        };
        match &self.module.types[ty].inner {
            _ if fields.len() >= MOST_FIELDS => {}
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => fields.push(field(*scalar, 0)),
            TypeInner::Vector { size, scalar } => {
                fields.extend((0..*size as usize).map(|index| field(*scalar, index)))
            }
            TypeInner::Array { base, size, stride } => {
                let len = if let ArraySize::Constant(len) = size { len.get() as usize } else { 1 };
                (0..len.min(MOST_FIELDS)).for_each(|index| {
                    self.flatten(*base, name, offset + index * *stride as usize, fields)
                });
            }
            TypeInner::Struct { members, .. } => members.iter().for_each(|member| {
                self.flatten(
                    member.ty,
                    member.name.as_deref().unwrap_or(name),
                    offset + member.offset as usize,
                    fields,
                );
            }),
            _ => {}
        }
    }
}
