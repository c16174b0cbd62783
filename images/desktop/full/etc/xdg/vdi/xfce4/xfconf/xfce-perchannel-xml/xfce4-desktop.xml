<?xml version="1.0" encoding="UTF-8"?>
<channel name="xfce4-desktop" version="1.0">
  <property name="backdrop" type="empty">
    <property name="screen0" type="empty">
      <property name="monitorVNC-0" type="empty">
        <property name="workspace0" type="empty">
          <property name="last-image" type="string" value="/usr/share/backgrounds/dunes.svg"/>
          <property name="image-style" type="int" value="5"/>
        </property>
      </property>
    </property>
  </property>
  <property name="desktop-icons" type="empty">
    <property name="use-custom-label-text-color" type="bool" value="true"/>
    <property name="label-text-color" type="array">
      <value type="double" value="1"/>
      <value type="double" value="1"/>
      <value type="double" value="1"/>
      <value type="double" value="1"/>
    </property>
    <property name="use-custom-label-background-color" type="bool" value="true"/>
    <property name="label-background-color" type="array">
      <value type="double" value="0"/>
      <value type="double" value="0"/>
      <value type="double" value="0"/>
      <value type="double" value="0"/>
    </property>
    <property name="file-icons" type="empty">
      <property name="show-filesystem" type="bool" value="false"/>
      <property name="show-removable" type="bool" value="false"/>
      <property name="show-trash" type="bool" value="false"/>
    </property>
  </property>
</channel>
